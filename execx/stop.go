package execx

import (
	"cmp"
	"fmt"
	"log/slog"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

// supervise sees the run to its end. It alone signals and reaps, so no signal
// can follow the moment at which a pid becomes free.
func (p *Process) supervise() {
	defer close(p.finished)
	defer p.releaseContext()

	var outcome proctree.Outcome
	stop := p.awaitExitOrStop()
	if stop != nil {
		p.result, p.err = stop.Result(), stop
		p.log(slog.LevelInfo, "stopping a process", slog.String("reason", stop.kind().Error()))
		outcome = p.engine().Run(stop.engineCause())
	} else {
		outcome = p.stopLeftovers()
	}
	p.result.Killed, p.result.StoppedLeftovers = outcome.Killed, outcome.StoppedLeftovers
	p.result.Survivors = outcome.Survivors || p.tree.Unsure()
	p.collectExit()
	p.watchdog.Dismiss()
	p.result.Duration = time.Since(p.began)
	close(p.done)

	held, errs := p.pipes.Finish(p.opts.Drain, func() bool { return p.stopReason() != nil })
	for _, err := range errs {
		p.err = also(p.err, err)
	}
	if held && (stop != nil || p.opts.Leftovers == StopAll) {
		p.result.Survivors = true // we could not find it, but it has our pipe
	}
	if p.result.Survivors {
		p.log(slog.LevelWarn, "a process may have outlived the stop")
	}
	p.log(slog.LevelDebug, "a process has ended", slog.Int("exit_code", p.result.ExitCode))
	p.callSafely(p.endSpan)
}

func (p *Process) endSpan() {
	outcome := "ok"
	switch {
	case p.result.TimedOut:
		outcome = "timed_out"
	case p.result.Canceled:
		outcome = "canceled"
	case p.result.OutOfMemory:
		outcome = "out_of_memory"
	case p.err != nil:
		outcome = "failed"
	}
	p.span.End(p.err, slog.String("outcome", outcome), slog.Int("exit_code", p.result.ExitCode),
		slog.Bool("killed", p.result.Killed), slog.Bool("survivors", p.result.Survivors))
}

// awaitExitOrStop returns nil if the command has exited by itself.
func (p *Process) awaitExitOrStop() *stopError {
	p.tree.Watch()
	for interrupted := p.opts.Interrupted; ; interrupted = nil {
		select {
		case <-interrupted:
			p.noteInterrupt()
			continue
		case <-p.tree.Exited():
		case <-p.ctx.Done():
		case <-p.opts.Kill:
		case <-p.tree.OverLimit():
		}
		if cmdutil.IsClosed(p.tree.Exited()) {
			return nil
		}
		return cmp.Or(p.stopReason(), &stopError{outOfMemory: true})
	}
}

// noteInterrupt records that the tool says that it has had a signal.
func (p *Process) noteInterrupt() {
	now := proctable.Now()
	p.interrupted.Store(now)
	p.watchdog.Said(now)
}

func (p *Process) saidInterrupted() proctable.Ticks {
	if p.interrupted.Load() == 0 && cmdutil.IsClosed(p.opts.Interrupted) {
		p.noteInterrupt()
	}
	return p.interrupted.Load()
}

func (p *Process) engine() proctree.Stop {
	signs := proctree.Signs{Said: p.saidInterrupted, Relayed: p.opts.Interrupted != nil, Deaf: p.pipes.Stalled}
	if p.watchdog != nil {
		signs.Witnessed = p.watchdog.Witnessed
	}
	return proctree.Stop{
		Tree: p.tree, Policy: p.opts.policy(), Signs: signs, Forced: p.killRequested,
		Log: func(message string) { p.log(slog.LevelInfo, message) },
	}
}

// stopLeftovers stops what a command that has exited by itself left running.
func (p *Process) stopLeftovers() proctree.Outcome {
	engine := p.engine()
	engine.NoteExit()
	if p.opts.WaitOutput > 0 {
		engine.Await(p.opts.WaitOutput, func() bool {
			outputEnded := p.pipes.Ended() && !p.tree.WritesTo(p.pipes.Files())
			return outputEnded || p.stopReason() != nil || cmdutil.IsClosed(p.tree.OverLimit())
		})
	}
	return engine.Leftovers()
}

func (p *Process) collectExit() {
	state, err := p.tree.Release()
	p.state, p.result.ExitCode = state, state.ExitCode()
	p.result.PeakMemory, p.result.CPU = p.tree.Usage()
	if err != nil {
		p.err = also(p.err, fmt.Errorf("execx: no exit status: %w", err))
	} else if !state.Success() {
		p.err = also(p.err, &exec.ExitError{ProcessState: state})
	}
}
