// Command timeout shows a drop-in for a RunCommand helper like Argo CD's: a
// timeout that stops the whole process tree, secrets hidden, and the output up
// to the stop kept.
//
//	timeout -after 90s -secret GIT_TOKEN git fetch origin
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
)

// CmdError is a command's failure, with what it wrote to stderr.
type CmdError struct {
	Cause  error
	Stderr string
}

func (e *CmdError) Error() string {
	if e.Stderr == "" {
		return e.Cause.Error()
	}
	return e.Cause.Error() + ": " + e.Stderr
}

func (e *CmdError) Unwrap() error { return e.Cause }

// RunCommand returns the command's stdout, also if it fails or times out. To
// parse stdout, collect it in a bytes.Buffer: a Capture drops the middle of
// output that is over its limit.
func RunCommand(ctx context.Context, cmd *exec.Cmd, timeout time.Duration, secrets ...string) (string, error) {
	stdout, stderr := execx.NewCapture(16<<20), execx.NewCapture(64<<10)
	safeStdout, safeStderr := execx.Redact(stdout, secrets...), execx.Redact(stderr, secrets...)
	cmd.Stdout, cmd.Stderr = safeStdout, safeStderr

	_, err := execx.Run(ctx, cmd, execx.Options{Timeout: timeout})
	_, _ = safeStdout.Close(), safeStderr.Close() // they flush, and a Capture never fails
	if err != nil {
		err = &CmdError{Cause: err, Stderr: strings.TrimSpace(stderr.String())}
	}
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

func main() { os.Exit(run()) }

func run() int {
	var secrets []string
	timeout := flag.Duration("after", 90*time.Second, "stop the command after this long")
	flag.Func("secret", "hide the value of this environment `variable` (repeatable)", func(name string) error {
		secrets = append(secrets, strings.TrimSpace(os.Getenv(name)))
		return nil
	})
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: timeout [-after DURATION] [-secret VARIABLE] COMMAND [ARG...]")
		return 2
	}
	// The command has a process group of its own, which Ctrl-C does not reach.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	output, err := RunCommand(ctx, exec.Command(flag.Arg(0), flag.Args()[1:]...), *timeout, secrets...)
	if output != "" {
		fmt.Println(output)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
