package execx

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/internal/spans"

	"github.com/procsafe/procsafe/execx/internal/pipes"
	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/execx/internal/watchdog"
	"github.com/procsafe/procsafe/internal/cmdutil"
)

// Run starts cmd and waits for it: see [Start] and [Process.Wait].
func Run(ctx context.Context, cmd *exec.Cmd, opts Options) (Result, error) {
	p, err := start(ctx, cmd, opts)
	if err != nil {
		if stop := (*stopError)(nil); errors.As(err, &stop) {
			return stop.Result(), err
		}
		return Result{ExitCode: -1}, err
	}
	p.supervise()
	return p.Wait()
}

// Start starts cmd in a process group of its own. The run is stopped when ctx
// ends; if it has ended already, nothing is started. The caller must call
// [Process.Wait], and none of cmd's own Start, Run and Wait.
//
// Env, Dir, Stdin, the writers and pipes, ExtraFiles and SysProcAttr are
// honoured. A nil Stdin is empty. Setsid stands in for Setpgid, and is the
// default with a Watchdog, with [Tool], or while this process has a terminal, where a
// background group would freeze at a prompt. A non-zero Pgid is an error.
// Cancel and WaitDelay are overwritten, so the context of [exec.CommandContext]
// acts as [Process.Stop].
//
// On Linux, Pdeathsig is sent when this process dies, whichever thread called.
// A program that is still open for writing (ETXTBSY) is tried for 3 seconds.
//
// One writer as both Stdout and Stderr gets the output in order, if == can compare it: use a
// pointer. In a session of its own, a prompt on /dev/tty fails; set Setpgid to stay in this one.
// Processes that start during the grace are taken for clean-up, and get no first signal unless they
// are terraform or tofu.
func Start(ctx context.Context, cmd *exec.Cmd, opts Options) (*Process, error) {
	p, err := start(ctx, cmd, opts)
	if err != nil {
		return nil, err
	}
	go p.supervise()
	if p.panicked.Load() != nil {
		_, _ = p.Wait() // panics: the caller will have no Process to wait for
	}
	return p, nil
}

// A Process is a running command with its descendants. Its methods may be
// called from any goroutine, any number of times.
type Process struct {
	ctx      context.Context // the caller's, with Options.Timeout
	cancel   context.CancelFunc
	endTimer context.CancelFunc
	cmd      *exec.Cmd
	opts     Options
	pid      int
	began    time.Time
	span     spans.Span

	tree     *proctree.Tree
	pipes    pipes.Set
	watchdog *watchdog.Watchdog // nil without Options.Watchdog

	panicked    atomic.Pointer[any] // what the caller's code has panicked with
	interrupted atomic.Uint64       // when the tool last said that it had a signal
	kill        atomic.Bool         // Kill was called
	done        chan struct{}       // the tree has ended
	finished    chan struct{}       // so has its output, and the fields below are final
	waitOnce    sync.Once

	state  *os.ProcessState
	result Result
	err    error
}

// Pid returns the command's process id, which is also that of its group.
func (p *Process) Pid() int { return p.pid }

// Stop begins the graceful stop and returns at once. It does nothing if a stop
// is under way. If the command has exited, it only shortens a default Drain.
func (p *Process) Stop() {
	if contextStop(p.ctx) == nil {
		p.cancel()
	}
}

// Kill sends SIGKILL to the tree, cutting any grace short, and returns at once.
// It does nothing once the tree has ended.
func (p *Process) Kill() {
	p.kill.Store(true)
	p.Stop()
}

func (p *Process) killRequested() bool { return p.kill.Load() || cmdutil.IsClosed(p.opts.Kill) }

// Done returns a channel that is closed when the tree has ended. Output may
// then still be on its way to the writers; Wait waits for that too.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits until the tree has ended and its output has been written. It
// closes the Cmd's StdoutPipe and other pipes and sets its ProcessState, so
// read such a pipe first. It does not wait for a blocked Stdin reader.
//
// A plain failure returns the [*exec.ExitError] itself. A run that was stopped
// returns an error even if the command then exits 0; it matches one of
// [context.DeadlineExceeded], [context.Canceled] or [ErrMemoryLimit]. No Write to the Cmd's
// writers is in flight unless the error matches [ErrOutputBlocked].
//
// If a writer fails, the command goes on, the rest of that output is dropped,
// and the error matches the writer's. After 64 MiB of it the run is stopped.
//
// If a writer, the Stdin reader, the Logger or OnStart panics, the run is stopped
// gracefully, and then the first Wait panics with the same value.
func (p *Process) Wait() (Result, error) {
	<-p.finished
	p.waitOnce.Do(func() {
		releaseStarted(p.cmd)
		p.cmd.ProcessState = p.state
	})
	p.raisePanic()
	return p.result, p.err
}
