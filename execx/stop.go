package execx

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

const (
	// The end of a descendant is no event that its grandparent can wait for.
	minPoll = 500 * time.Microsecond
	maxPoll = 20 * time.Millisecond

	// A daemon leaves the group only after its parent has exited, and a filter
	// such as tee still has output to pass on. So leftovers get minSettle before
	// their signal, and up to maxSettle while any of them is busy.
	minSettle = 50 * time.Millisecond
	maxSettle = 500 * time.Millisecond

	// killPatience bounds the wait for a process that SIGKILL does not end, as
	// on a dead network mount.
	killPatience = 5 * time.Second
)

// supervise sees the run to its end. It alone signals and reaps, so no signal
// can follow the moment at which a pid becomes free.
func (p *Process) supervise() {
	defer close(p.finished)
	defer p.releaseContext()

	stop := p.awaitExitOrStop()
	if stop != nil {
		p.result, p.err = stop.result(), stop
		p.opts.Logger.Info("stopping a process", "pid", p.pid, "reason", stop.kind().Error())
		p.stopTree(p.opts.Target)
	} else {
		p.stopLeftovers()
	}
	p.collectExit()
	p.watchdog.dismiss()
	p.result.Duration = time.Since(p.began)
	close(p.done)

	held, err := p.streams.finish(p.opts.Drain, func() bool { return p.stopReason() != nil })
	p.err = also(p.err, err)
	if held && (stop != nil || p.opts.Leftovers == StopAll) {
		p.result.Survivors = true
	}
	if p.result.Survivors {
		p.opts.Logger.Warn("a process outlived the stop", "pid", p.pid)
	}
	p.opts.Logger.Debug("a process has ended", "pid", p.pid, "exit_code", p.result.ExitCode)
}

// awaitExitOrStop returns nil if the command has exited by itself.
func (p *Process) awaitExitOrStop() *stopError {
	p.tree.watch()
	select {
	case <-p.tree.exited():
		return nil
	case <-p.ctx.Done():
	case <-p.opts.Kill:
		p.Kill()
	}
	if isClosed(p.tree.exited()) {
		return nil
	}
	return p.stopReason()
}

func (p *Process) collectExit() {
	state, err := p.tree.release()
	p.state, p.result.ExitCode = state, state.ExitCode()
	if err != nil {
		p.err = also(p.err, fmt.Errorf("execx: no exit status: %w", err))
	} else if !state.Success() {
		p.err = also(p.err, &exec.ExitError{ProcessState: state})
	}
}

func (p *Process) stopLeftovers() {
	p.watchdog.tell(leaderExited)
	if p.opts.Leftovers == Keep {
		return
	}
	p.tree.keepToLeftovers(p.opts.Leftovers)
	if !p.tree.alive() {
		return
	}
	earliest := time.Now().Add(minSettle)
	p.await(maxSettle, func() bool {
		return !p.tree.alive() || time.Now().After(earliest) && !p.tree.busy()
	})
	if p.tree.alive() {
		p.opts.Logger.Info("stopping leftover processes", "pid", p.pid)
		p.stopTree(Tree)
	}
}

// stopTree asks, waits, then forces.
func (p *Process) stopTree(target Target) {
	forced := isClosed(p.kill) || isClosed(p.opts.Kill) || p.opts.signal() == syscall.SIGKILL
	if forced || !p.askAndWait(target) {
		p.killTree()
	}
}

// askAndWait reports whether the tree has ended within the grace. The watchdog
// hears of a signal before it is sent: a second one does more harm than none.
func (p *Process) askAndWait(target Target) bool {
	p.tree.survey() // while parents still link to their children
	askedAll := target == Tree
	if askedAll {
		p.watchdog.tell(askedTree)
		p.tree.askAll(p.opts.signal())
	} else {
		p.watchdog.tell(askedLeader)
		p.tree.askLeader(p.opts.signal())
	}
	return p.await(p.opts.Grace, func() bool {
		orphaned := !askedAll && isClosed(p.tree.exited())
		if orphaned {
			p.tree.survey()
		}
		if !p.tree.alive() {
			return true
		}
		if orphaned {
			askedAll = true
			p.watchdog.tell(askedTree)
			p.tree.askAll(p.opts.signal())
		}
		return false
	})
}

func (p *Process) killTree() {
	p.tree.survey()
	if !p.tree.alive() {
		return
	}
	p.opts.Logger.Info("killing a process", "pid", p.pid)
	p.result.Killed = true
	p.watchdog.tell(killing)
	giveUp := time.Now().Add(killPatience)
	for pace := newPace(p.tree.exited()); ; pace.wait(nil, nil) {
		reached := p.tree.kill()
		if !p.tree.alive() {
			return
		}
		if !reached || time.Now().After(giveUp) {
			p.result.Survivors = true
			return
		}
	}
}

// await polls until done, and reports false if limit or a Kill came first.
func (p *Process) await(limit time.Duration, done func() bool) bool {
	began := time.Now()
	for pace := newPace(p.tree.exited()); !done(); pace.wait(p.kill, p.opts.Kill) {
		if isClosed(p.kill) || isClosed(p.opts.Kill) || limit != NoEscalation && time.Since(began) >= limit {
			return false
		}
	}
	return true
}

// A pace spaces polls out, and starts afresh when the leader exits.
type pace struct {
	exited <-chan struct{}
	delay  time.Duration
}

func newPace(exited <-chan struct{}) *pace {
	if isClosed(exited) {
		exited = nil
	}
	return &pace{exited: exited, delay: minPoll}
}

func (p *pace) wait(wake, wakeToo <-chan struct{}) {
	select {
	case <-time.After(p.delay):
		p.delay = min(2*p.delay, maxPoll)
	case <-p.exited:
		p.exited, p.delay = nil, minPoll
	case <-wake:
	case <-wakeToo:
	}
}

// progress is what the watchdog must know to take a stop over.
type progress string

const (
	leaderExited progress = "exited"
	askedLeader  progress = "asked leader"
	askedTree    progress = "asked tree"
	killing      progress = "killing"
)
