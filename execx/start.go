package execx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/spans"

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/execx/internal/watchdog"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
)

func start(ctx context.Context, cmd *exec.Cmd, opts Options) (*Process, error) {
	switch {
	case cmd == nil:
		return nil, errors.New("execx: the Cmd is nil")
	case cmd.Process != nil:
		return nil, errors.New("execx: the Cmd was already started: build a new one for each run")
	case ctx == nil:
		cmdutil.Abandon(cmd)
		return nil, errors.New("execx: the context is nil")
	}
	ctx, span := spans.Start(ctx, "exec", slog.String("program", filepath.Base(cmd.Path)))
	p := &Process{
		span:     span,
		cmd:      cmd,
		opts:     opts.withDefaults(),
		began:    time.Now(),
		endTimer: func() {},
		done:     make(chan struct{}),
		finished: make(chan struct{}),
	}
	if opts.Timeout != 0 {
		ctx, p.endTimer = context.WithTimeout(ctx, opts.Timeout)
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	if err := p.launch(); err != nil {
		p.watchdog.Dismiss()
		p.pipes.Close()
		p.tree.Abandon()
		p.releaseContext()
		cmdutil.Abandon(cmd)
		span.End(err, slog.String("outcome", "not_started"))
		return nil, err
	}
	p.log(slog.LevelDebug, "started a process")
	if opts.OnStart != nil {
		p.callSafely(func() { opts.OnStart(p.pid) })
	}
	return p, nil
}

func (p *Process) releaseContext() {
	p.cancel()
	p.endTimer()
}

// launch starts the Cmd with our pipes, group and PROCSAFE_RUN, and leaves the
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
	if p.tree, err = proctree.New(cmd, proctree.Config{
		Session: p.opts.Watchdog || p.opts.Target == Tool, AllLeftovers: p.opts.Leftovers == StopAll,
		MaxMemory: p.opts.MaxMemory, Cgroup: p.opts.Cgroup,
	}); err != nil {
		return err
	}
	if err := p.pipes.Connect(cmd); err != nil {
		return fmt.Errorf("execx: cannot make a pipe: %w", err)
	}
	if p.opts.Watchdog { // before the command, so that there is no moment without one
		if err := p.startWatchdog(p.ctx); err != nil {
			if stop := p.stopReason(); stop != nil {
				return stop // it has ended the wait for the watchdog
			}
			return fmt.Errorf("execx: Options.Watchdog cannot run here: %w", err)
		}
	}
	p.tree.Mark(cmd, p.watchdog.Pid())
	divertCancel(cmd, p.Stop)
	// For the command alone: a watchdog with these locks would outlast the tool in them.
	defer alive.Pass(cmd, alive.From(p.ctx)...)()
	if err := p.startWhenIdle(); err != nil {
		return err
	}
	p.pid = cmd.Process.Pid
	if err := p.tree.Attach(cmd.Process, p.pipes.ReadEnds()); err != nil {
		return err
	}
	if p.opts.Target == Tool {
		p.pipes.Observe(func() io.Writer { return &tf.InterruptListener{Heard: p.noteInterrupt} })
	}
	p.pipes.Start(p.cancel, p.callSafely)
	return nil
}

func (p *Process) startWatchdog(ctx context.Context) (err error) {
	config := watchdog.Config{Run: p.tree.Run(), Policy: p.opts.policy()}
	if p.watchdog, err = watchdog.Start(ctx, p.opts.WatchdogProgram, config, &p.pipes); err == nil {
		p.tree.ReportTo(p.watchdog.Follow)
	}
	return err
}

// stopReason returns why the run must stop, or nil.
func (p *Process) stopReason() *stopError {
	if cmdutil.IsClosed(p.opts.Kill) {
		p.Kill()
	}
	return contextStop(p.ctx)
}

// startWhenIdle starts the Cmd, waiting for a program that is busy.
func (p *Process) startWhenIdle() error {
	fresh := *p.cmd // a Cmd refuses a second Start
	giveUp := time.Now().Add(busyPatience)
	for delay := time.Millisecond; ; delay = min(2*delay, busyMaxDelay) {
		last := time.Now().After(giveUp)
		// A failed Start closes a StdoutPipe for good, so with one, ask first.
		knownBusy := !last && len(osPipes(p.cmd)) > 0 && cmdutil.OpenForWriting(programPath(p.cmd))
		if !knownBusy {
			err := p.tree.Start(p.cmd)
			if err == nil {
				return nil
			}
			if last || !errors.Is(err, syscall.ETXTBSY) || lostPipes(p.cmd) {
				return p.explain(err)
			}
			*p.cmd = fresh
		}
		cmdutil.ClosedWithin(p.ctx.Done(), delay)
		if stop := p.stopReason(); stop != nil {
			return stop
		}
	}
}

// explain names the cause of a failed Start, which the kernel often blames on
// the program.
func (p *Process) explain(err error) error {
	if isContextError(err) { // from exec.CommandContext
		p.Stop()
		return p.stopReason()
	}
	if p.cmd.Err == nil && p.cmd.Dir != "" {
		if _, dirErr := os.Stat(p.cmd.Dir + string(filepath.Separator) + "."); dirErr != nil {
			cause := &fs.PathError{Op: "chdir", Path: p.cmd.Dir, Err: errors.Unwrap(dirErr)}
			return fmt.Errorf("execx: cannot use Cmd.Dir as the working directory: %w", cause)
		}
	}
	if p.opts.Cgroup != "" && p.cmd.Err == nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("execx: cannot start the program in Options.Cgroup "+
			"(it needs Linux 5.7, and this process in the same delegated tree): %w", err)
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
