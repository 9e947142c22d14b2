package execx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// A program is busy while any process has it open for writing, which includes
// every child that was forked meanwhile and has not reached its exec.
const (
	busyPatience = 3 * time.Second
	busyMaxDelay = 50 * time.Millisecond
)

func start(ctx context.Context, cmd *exec.Cmd, opts Options) (*Process, error) {
	switch {
	case cmd == nil:
		return nil, errors.New("execx: the Cmd is nil")
	case cmd.Process != nil:
		return nil, errors.New("execx: the Cmd was already started: build a new one for each run")
	case ctx == nil:
		releaseUnstarted(cmd)
		return nil, errors.New("execx: the context is nil")
	}
	p := &Process{
		cmd:      cmd,
		opts:     opts.withDefaults(),
		began:    time.Now(),
		endTimer: func() {},
		kill:     make(chan struct{}),
		done:     make(chan struct{}),
		finished: make(chan struct{}),
	}
	if opts.Timeout != 0 {
		ctx, p.endTimer = context.WithTimeout(ctx, opts.Timeout)
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	if err := p.launch(); err != nil {
		p.watchdog.dismiss()
		p.streams.close()
		p.releaseContext()
		releaseUnstarted(cmd)
		return nil, err
	}
	p.opts.Logger.Debug("started a process", "pid", p.pid)
	return p, nil
}

func (p *Process) releaseContext() {
	p.cancel()
	p.endTimer()
}

// launch starts the Cmd with our pipes, group and marker, and leaves the
// caller's own values in its fields.
func (p *Process) launch() error {
	cmd := p.cmd
	if err := p.opts.validate(); err != nil {
		return err
	}
	if stop := p.stopReason(); stop != nil {
		return stop
	}
	defer restoreFields(cmd, *cmd)
	var err error
	if p.tree, err = newTree(cmd, p.opts); err != nil {
		return err
	}
	if err := p.streams.connect(cmd); err != nil {
		return fmt.Errorf("execx: cannot make a pipe: %w", err)
	}
	if p.opts.Watchdog {
		if p.watchdog, err = startWatchdog(p); err != nil {
			// A stop ends the wait for the watchdog, and is then the only cause.
			return cmp.Or(p.stopErr(), fmt.Errorf("execx: Options.Watchdog cannot run here: %w", err))
		}
	}
	p.tree.mark(cmd, p.watchdog)
	divertCancel(cmd, p.Stop)
	if err := p.startWhenIdle(); err != nil {
		return err
	}
	p.pid = cmd.Process.Pid
	p.watchdog.started(p.pid)
	if err := p.tree.attach(cmd.Process, &p.streams); err != nil {
		return err
	}
	p.streams.start(p.cancel)
	return nil
}

// stopReason returns why the run must stop, or nil.
func (p *Process) stopReason() *stopError {
	if isClosed(p.opts.Kill) {
		p.Kill()
	}
	return contextStop(p.ctx)
}

// stopErr is stopReason as a plain error.
func (p *Process) stopErr() error {
	if stop := p.stopReason(); stop != nil {
		return stop
	}
	return nil
}

// startWhenIdle starts the Cmd, waiting for a program that is busy.
func (p *Process) startWhenIdle() error {
	fresh := *p.cmd // a Cmd refuses a second Start
	giveUp := time.Now().Add(busyPatience)
	for delay := time.Millisecond; ; delay = min(2*delay, busyMaxDelay) {
		last := time.Now().After(giveUp)
		// A failed Start closes a StdoutPipe for good, so with one, ask first.
		if last || len(osPipes(p.cmd)) == 0 || !cmdutil.OpenForWriting(programPath(p.cmd)) {
			err := p.cmd.Start()
			if err == nil {
				return nil
			}
			if last || !errors.Is(err, syscall.ETXTBSY) || lostPipes(p.cmd) {
				return p.explain(err)
			}
			*p.cmd = fresh
		}
		select {
		case <-time.After(delay):
		case <-p.ctx.Done():
		}
		if err := p.stopErr(); err != nil {
			return err
		}
	}
}

// explain names the cause of a failed Start, which the kernel often blames on
// the program.
func (p *Process) explain(err error) error {
	if isContextError(err) { // from exec.CommandContext
		p.Stop()
		return p.stopErr()
	}
	if p.cmd.Err == nil && p.cmd.Dir != "" {
		if _, dirErr := os.Stat(p.cmd.Dir + string(filepath.Separator) + "."); dirErr != nil {
			cause := &fs.PathError{Op: "chdir", Path: p.cmd.Dir, Err: errors.Unwrap(dirErr)}
			return fmt.Errorf("execx: cannot use Cmd.Dir as the working directory: %w", cause)
		}
	}
	if errors.Is(err, syscall.ETXTBSY) {
		return fmt.Errorf("execx: the program is still open for writing: %w", err)
	}
	if _, statErr := os.Stat(programPath(p.cmd)); statErr == nil && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("execx: the program's interpreter is missing (check its #! line, also for CRLF): %w", err)
	}
	return fmt.Errorf("execx: cannot start the program: %w", err)
}

func programPath(cmd *exec.Cmd) string {
	if filepath.IsAbs(cmd.Path) {
		return cmd.Path
	}
	return filepath.Join(cmd.Dir, cmd.Path)
}
