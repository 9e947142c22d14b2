// Command workflow-step runs a user's shell step as a runner should: with a
// timeout, a memory limit, and a log that is streamed with its secrets hidden.
// A stop gives each terraform or tofu in the step one interrupt.
//
//	workflow-step -timeout 30m -max-mib 2048 -secret GITHUB_TOKEN 'terraform apply -auto-approve | tee apply.log'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
)

// A Step is a script from a repository's workflow, and the server's limits for it.
type Step struct {
	Script    string
	Timeout   time.Duration
	MaxMemory int64
	Secrets   []string
}

// Run runs the step, and writes its output to log as it comes.
func (s Step) Run(ctx context.Context, log io.Writer) (execx.Result, error) {
	redacted := execx.Redact(log, s.Secrets...)
	cmd := exec.Command("sh", "-c", s.Script)
	cmd.Stdout, cmd.Stderr = redacted, redacted

	opts := execx.TerraformOptions()
	opts.Timeout, opts.MaxMemory = s.Timeout, s.MaxMemory
	opts.WaitOutput = 10 * time.Second // a filter, as in >(tee log), can outlive the shell
	result, err := execx.Run(ctx, cmd, opts)
	return result, errors.Join(err, redacted.Close())
}

func main() {
	var step Step
	flag.DurationVar(&step.Timeout, "timeout", time.Hour, "stop the step after this long")
	mebibytes := flag.Int64("max-mib", 0, "stop the step above this much memory; 0: no limit")
	flag.Func("secret", "hide the value of this `variable`; may be repeated", func(name string) error {
		step.Secrets = append(step.Secrets, os.Getenv(name))
		return nil
	})
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: workflow-step [FLAG...] SCRIPT")
		os.Exit(2)
	}
	step.Script, step.MaxMemory = flag.Arg(0), *mebibytes<<20

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	result, err := step.Run(ctx, os.Stdout)
	stop()
	fmt.Fprintf(os.Stderr, "the step used %d MiB and %s of CPU\n", result.PeakMemory>>20, result.CPU.Round(time.Millisecond))
	if result.StoppedLeftovers {
		fmt.Fprintln(os.Stderr, "it left a process running, which was stopped: its output may be missing")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(max(result.ExitCode, 1))
	}
}
