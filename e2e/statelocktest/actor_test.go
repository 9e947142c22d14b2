package statelocktest

import (
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

// An actor is a run in the background, with or without a runner process above it.
type actor struct {
	site   *site
	cmd    *exec.Cmd
	marker string // in the environment of its processes, and of no others
	input  io.WriteCloser
	output *execx.Capture

	asked chan struct{} // closed when it holds the lock and waits for an answer
	ended chan struct{}
	err   error
	once  sync.Once
}

func (s *site) startUnguarded(args ...string) *actor {
	return s.start(s.rig.Command(s.dir, args...))
}

func (s *site) startRunner(args ...string) *actor {
	cmd := testkit.Helper("runner", append([]string{s.journal, s.rig.Tool}, args...)...)
	cmd.Dir, cmd.Env = s.dir, append(slices.Clone(s.rig.Env), "GORACE=atexit_sleep_ms=0")
	return s.start(cmd)
}

func (s *site) start(cmd *exec.Cmd) *actor {
	a := &actor{
		site: s, cmd: cmd, marker: "STATELOCK_TEST_ACTOR=" + rand.Text(), output: execx.NewCapture(0),
		asked: make(chan struct{}), ended: make(chan struct{}),
	}
	reader, writer, err := os.Pipe()
	require.NoError(s.t, err)
	defer reader.Close()
	a.input = writer
	cmd.Env = append(slices.Clone(cmd.Env), a.marker)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = reader, a, a
	require.NoError(s.t, cmd.Start())
	go func() {
		defer close(a.ended)
		a.err = cmd.Wait()
	}()
	s.t.Cleanup(a.killAll)
	return a
}

func (a *actor) Write(p []byte) (int, error) {
	_, _ = a.output.Write(p)
	if strings.Contains(a.output.String(), "Enter a value") {
		a.once.Do(func() { close(a.asked) })
	}
	return len(p), nil
}

// gotLock waits until the run asks its question, or has ended without.
func (a *actor) gotLock() bool {
	select {
	case <-a.asked:
		return true
	case <-a.ended:
		return false
	}
}

func (a *actor) holding() *actor {
	a.site.t.Helper()
	require.True(a.site.t, a.gotLock(), a.output.String())
	return a
}

// answer lets the run go on.
func (a *actor) answer() {
	_, _ = io.WriteString(a.input, "1\n") // it may have ended
	_ = a.input.Close()
}

// finishes shows that the run kept its lock to the end.
func (a *actor) finishes() {
	a.site.t.Helper()
	a.answer()
	<-a.ended
	require.NoError(a.site.t, a.err, a.output.String())
	require.Empty(a.site.t, a.site.holder())
}

// processes returns those of the run that are alive, and that pass the filter.
func (a *actor) processes(filter func(proctable.Process) bool) (found []proctable.Process) {
	require.NoError(a.site.t, proctable.Walk(func(p proctable.Process) {
		if env, _ := proctable.Environ(p.PID); slices.Contains(env, a.marker) && filter(p) {
			found = append(found, p)
		}
	}))
	return found
}

func anyProcess(proctable.Process) bool { return true }

func isTool(p proctable.Process) bool { return p.Comm == "terraform" || p.Comm == "tofu" }

// kill returns once the processes that pass the filter are dead.
func (a *actor) kill(filter func(proctable.Process) bool) {
	for doomed := a.processes(filter); len(doomed) > 0; doomed = a.processes(filter) {
		for _, p := range doomed {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have just ended
		}
		a.awaitEnd(doomed)
	}
}

// awaitEnd polls, because the end of an orphan is not an event.
func (a *actor) awaitEnd(processes []proctable.Process) {
	deadline := time.Now().Add(testkit.Patience)
	for _, p := range processes {
		for now, ok := p.Reread(); ok && !now.Dead(); now, ok = p.Reread() {
			require.True(a.site.t, time.Now().Before(deadline), "%s does not end", p.Comm)
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// killRunner leaves the tool running.
func (a *actor) killRunner() {
	_ = a.cmd.Process.Kill() // it may have ended
	<-a.ended
}

// killAll is the death of a pod: the runner cannot record anything.
func (a *actor) killAll() {
	_ = a.cmd.Process.Kill() // it may have ended
	a.kill(anyProcess)
	_ = a.input.Close()
	<-a.ended
}
