package execx

import (
	"cmp"
	"fmt"
	"log/slog"
	"os/exec"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/execx/internal/watchdog"
	"github.com/procsafe/procsafe/internal/cmdutil"
)

// supervise sees the run to its end. It alone signals and reaps, so no signal
// can follow the moment at which a pid becomes free.
func (p *Process) supervise() {
	defer close(p.finished)
	defer p.releaseContext()

	stop := p.awaitExitOrStop()
	if stop != nil {
		p.result, p.err = stop.result(), stop
		p.log(slog.LevelInfo, "stopping a process", slog.String("reason", stop.kind().Error()))
		p.stopTree(p.opts.Target)
	} else {
		p.stopLeftovers()
	}
	p.result.Survivors = p.result.Survivors || p.tree.Unsure()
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
}

// awaitExitOrStop returns nil if the command has exited by itself.
func (p *Process) awaitExitOrStop() *stopError {
	p.tree.Watch()
	select {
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

// stopLeftovers stops what a command that has exited by itself left running.
func (p *Process) stopLeftovers() {
	p.watchdog.Tell(watchdog.LeaderExited)
	if p.opts.WaitOutput > 0 {
		p.await(p.opts.WaitOutput, func() bool {
			return p.pipes.Ended() && !p.tree.WritesTo(p.pipes.Files()) || p.stopReason() != nil || cmdutil.IsClosed(p.tree.OverLimit())
		})
	}
	if p.opts.Leftovers == Keep {
		return
	}
	p.tree.NarrowToLeftovers()
	if !p.tree.Alive() {
		return
	}
	earliest := time.Now().Add(minSettle)
	p.await(maxSettle, func() bool {
		return !p.tree.Alive() || time.Now().After(earliest) && !p.tree.Busy()
	})
	if p.tree.Alive() {
		p.log(slog.LevelInfo, "stopping leftover processes")
		p.result.StoppedLeftovers = true
		p.stopTree(Tree)
	}
}

// stopTree asks, waits, then forces.
func (p *Process) stopTree(target Target) {
	if p.killRequested() || p.opts.signal() == syscall.SIGKILL || !p.askAndWait(target) {
		p.killTree()
	}
}

// askAndWait reports whether the tree has ended within the grace. The watchdog
// hears of a signal before it is sent: a second one does more harm than none.
func (p *Process) askAndWait(target Target) bool {
	p.tree.Scan() // while parents still link to their children
	tell := func(step proctree.Step) { p.watchdog.Tell(watchdog.Event(step)) }
	askTools := func() bool { return target == Tool && p.tree.AskTools(p.opts.signal(), tell) }
	askedAll := target == Tree
	switch {
	case askedAll:
		p.watchdog.Tell(watchdog.AskedTree)
		p.tree.AskAll(p.opts.signal())
	case !askTools():
		p.watchdog.Tell(watchdog.AskedLeader)
		p.tree.AskLeader(p.opts.signal())
	}
	return p.await(p.opts.Grace, func() bool {
		if !askedAll && askTools() { // it takes over once any tool has been seen
			return !p.tree.Alive()
		}
		orphaned := !askedAll && cmdutil.IsClosed(p.tree.Exited())
		if orphaned {
			p.tree.Scan()
		}
		alive := p.tree.Alive()
		if alive && orphaned {
			askedAll = true
			p.watchdog.Tell(watchdog.AskedTree)
			p.tree.AskAll(p.opts.signal())
		}
		return !alive
	})
}

// killTree repeats SIGKILL until all are dead, since one may fork meanwhile.
func (p *Process) killTree() {
	if p.tree.Scan(); !p.tree.Alive() {
		return
	}
	p.log(slog.LevelInfo, "killing a process")
	p.result.Killed = true
	p.watchdog.Tell(watchdog.Killing)
	giveUp := time.Now().Add(killPatience)
	p.poll(func() bool {
		reached := p.tree.Kill()
		p.result.Survivors = p.tree.Alive()
		return !p.result.Survivors || !reached || time.Now().After(giveUp)
	})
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

// await polls until done, and reports false if limit or a Kill came first.
func (p *Process) await(limit time.Duration, done func() bool) (finished bool) {
	began := time.Now()
	p.poll(func() bool {
		finished = done()
		return finished || p.killRequested() || limit != NoEscalation && time.Since(began) >= limit
	})
	return finished
}

// poll calls done at growing intervals, which start afresh when the leader exits.
func (p *Process) poll(done func() bool) {
	for exited, delay := p.tree.Exited(), minPoll; !done(); {
		select {
		case <-time.After(delay):
			delay = min(2*delay, maxPoll)
		case <-exited:
			exited, delay = nil, minPoll
		}
	}
}
