//go:build unix

package execx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/execx"
)

func ExampleRun() {
	output := execx.NewCapture(64 << 10)
	cmd := exec.Command("sh", "-c", "echo no such branch >&2; exit 3")
	cmd.Stdout, cmd.Stderr = output, output

	result, err := execx.Run(context.Background(), cmd, execx.Options{Timeout: time.Minute})
	fmt.Print(result.ExitCode, ", ", err, ", ", output)
	// Output: 3, exit status 3, no such branch
}

func ExampleRun_timeout() {
	cmd := exec.Command("sleep", "60")

	result, err := execx.Run(context.Background(), cmd, execx.Options{Timeout: 50 * time.Millisecond})
	fmt.Println(errors.Is(err, context.DeadlineExceeded), result.TimedOut, result.Killed)
	// Output: true true false
}

func ExampleStart() {
	ready := make(chan struct{})
	cmd := exec.Command("sh", "-c", `trap 'echo cleaning up; exit' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done`)
	cmd.Stdout = execx.Lines(1024, func(line string, _ bool) {
		fmt.Println(line)
		if line == "ready" {
			close(ready)
		}
	})

	process, err := execx.Start(context.Background(), cmd, execx.Options{Target: execx.Leader})
	if err != nil {
		fmt.Println(err)
		return
	}
	<-ready
	process.Stop()
	result, _ := process.Wait()
	fmt.Println("canceled:", result.Canceled)
	// Output:
	// ready
	// cleaning up
	// canceled: true
}

func ExampleTerraformOptions() {
	opts := execx.TerraformOptions()
	opts.Timeout = time.Hour
	opts.Watchdog = true // the state is saved even if this process is killed

	fmt.Println(opts.Signal, opts.Target == execx.Tool, opts.Grace)
	// Output: interrupt true 5m0s
}

func ExampleNewCapture() {
	capture := execx.NewCapture(10)
	_, _ = io.WriteString(capture, "first, a lot in between, and last.")
	fmt.Println(capture)
	// Output:
	// first
	// [... 24 bytes omitted ...]
	// last.
}

func ExampleLines() {
	lines := execx.Lines(8, func(line string, truncated bool) { fmt.Println(line, truncated) })
	_, _ = io.WriteString(lines, "short\r\nfar too long\nlast")
	_ = lines.Close()
	// Output:
	// short false
	// far too  true
	// last false
}

func ExampleRedact() {
	redacted := execx.Redact(os.Stdout, "s3cr3t")
	_, _ = io.WriteString(redacted, "https://bot:s3c")
	_, _ = io.WriteString(redacted, "r3t@example.com\n")
	_ = redacted.Close()
	// Output: https://bot:***@example.com
}

func ExampleRetry_Do() {
	retry := execx.Retry{Attempts: 2, Initial: time.Millisecond}
	err := retry.Do(context.Background(), func(ctx context.Context) error {
		fmt.Println("trying")
		_, err := execx.Run(ctx, exec.Command("false"), execx.Options{}) // a new Cmd each time
		return err
	})
	fmt.Println(err)
	// Output:
	// trying
	// trying
	// exit status 1
}
