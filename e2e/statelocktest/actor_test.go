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

func (s *site) startRunner(args ...string) *actor { return s.startHelper("runner", args...) }

func (s *site) startHelper(name string, args ...string) *actor {
	cmd := testkit.Helper(name, append([]string{s.journal, s.rig.Tool}, args...)...)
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

// tools returns the run's live terraform or tofu, without runner and providers.
func (a *actor) tools() []proctable.Process {
	return slices.DeleteFunc(testkit.Marked(a.marker), func(p proctable.Process) bool {
		return p.Comm != "terraform" && p.Comm != "tofu"
	})
}

// killTool leaves the runner running.
func (a *actor) killTool() {
	for doomed := a.tools(); len(doomed) > 0; doomed = a.tools() {
		for _, p := range doomed {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have just ended
		}
		require.True(a.site.t, testkit.AwaitEnd(doomed), "the tool does not end")
	}
}

// killRunner leaves the tool running.
func (a *actor) killRunner() {
	_ = a.cmd.Process.Kill() // it may have ended
	<-a.ended
}

// killAll is the death of a pod: the runner cannot record anything.
func (a *actor) killAll() {
	testkit.KillMarked(a.marker)
	_ = a.cmd.Process.Kill() // in case its environment cannot be read yet
	_ = a.input.Close()
	<-a.ended
}
