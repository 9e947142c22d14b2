// Command streaming runs a tool as Atlantis does: its lines go to a channel, it
// can be answered on stdin, and it can be canceled or force-canceled. Here the
// first Ctrl-C cancels and the second forces.
//
//	streaming terraform apply
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/procsafe/procsafe/execx"
)

// A Job is a running tool. Stop cancels it, and Kill force-cancels it. Read
// Lines until it is closed, then call Wait.
type Job struct {
	*execx.Process
	Lines <-chan string  // stdout and stderr, in order
	Stdin io.WriteCloser // for answers to prompts
}

// StartJob starts cmd with the options that let Terraform save its state.
func StartJob(ctx context.Context, cmd *exec.Cmd) (*Job, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// A slow reader of the channel slows the tool down, and loses nothing
	// unless it stalls for longer than Drain after the tool has ended.
	pipeOut, pipeIn := io.Pipe()
	cmd.Stdout, cmd.Stderr = pipeIn, pipeIn
	process, err := execx.Start(ctx, cmd, execx.TerraformOptions())
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = process.Wait()
		_ = pipeIn.Close()
	}()
	lines := make(chan string, 1024)
	go func() {
		defer close(lines)
		splitter := execx.Lines(1<<20, func(line string, truncated bool) {
			if truncated {
				line += " [cut]"
			}
			lines <- line
		})
		_, _ = io.Copy(splitter, pipeOut)
		_ = splitter.Close()
	}()
	return &Job{Process: process, Lines: lines, Stdin: stdin}, nil
}

func main() { os.Exit(run(os.Args[1:])) }

func run(argv []string) int {
	if len(argv) == 0 {
		fmt.Fprintln(os.Stderr, "usage: streaming COMMAND [ARG...]")
		return 2
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	job, err := StartJob(context.Background(), exec.Command(argv[0], argv[1:]...))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	go func() {
		_, _ = io.Copy(job.Stdin, os.Stdin)
		_ = job.Stdin.Close()
	}()
	go func() {
		<-signals
		job.Stop()
		<-signals
		job.Kill()
	}()

	for line := range job.Lines {
		fmt.Println(line)
	}
	result, err := job.Wait()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return max(result.ExitCode, 1)
	}
	return 0
}
