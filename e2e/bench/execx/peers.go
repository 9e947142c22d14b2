package main

import (
	"context"
	"io"
	"os/exec"
	"syscall"
	"time"

	gocmd "github.com/go-cmd/cmd"

	"github.com/procsafe/procsafe/execx"
)

const grace = 300 * time.Millisecond

// A task is one command, as each contender is asked to run it.
type task struct {
	argv   []string
	stdin  io.Reader
	stdout io.Writer
	opts   execx.Options // what execx alone can be told
}

// A contender runs a task, and stops it in its own way when ctx ends.
type contender struct {
	name string
	run  func(context.Context, task) error
}

// The columns of the tables.
const (
	ours = iota
	bare
	waitDelay
	goCmd
)

var contenders = []contender{
	ours:      {"execx", runExecx},
	bare:      {"os/exec", runBare},
	waitDelay: {"Cancel + WaitDelay", runWaitDelay},
	goCmd:     {"go-cmd", runGoCmd},
}

func (t task) command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.argv[0], t.argv[1:]...)
	cmd.Stdin, cmd.Stdout = t.stdin, t.stdout
	return cmd
}

func runExecx(ctx context.Context, t task) error {
	if t.opts.Grace == 0 {
		t.opts.Grace = grace
	}
	_, err := execx.Run(ctx, t.command(context.Background()), t.opts)
	return err
}

func runBare(ctx context.Context, t task) error { return t.command(ctx).Run() }

func runWaitDelay(ctx context.Context, t task) error {
	cmd := t.command(ctx)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	return cmd.Run()
}

func runGoCmd(ctx context.Context, t task) error {
	setStdout := func(cmd *exec.Cmd) { cmd.Stdout = t.stdout }
	cmd := gocmd.NewCmdOptions(gocmd.Options{BeforeExec: []func(*exec.Cmd){setStdout}}, t.argv[0], t.argv[1:]...)
	status := cmd.StartWithStdin(t.stdin)
	defer context.AfterFunc(ctx, func() { _ = cmd.Stop() })()
	return (<-status).Error
}
