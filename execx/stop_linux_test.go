package execx

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Each script has a descendant "a" that os/exec's stop does not reach.
var descendants = map[string]string{
	"grandchild":                     "ACTOR a %s & wait",
	"grandchild without our output":  "ACTOR a %s QUIET & wait",
	"setsid":                         "setsid ACTOR a %s & wait",
	"found by its parent alone":      "setsid BARE ACTOR a %s QUIET & wait",
	"found by its marker alone":      "(setsid ACTOR a %s QUIET &); exec ACTOR b obeys",
	"found by its output pipe alone": "(setsid BARE ACTOR a %s &); exec ACTOR b obeys",
	"found by its group alone":       "(BARE ACTOR a %s QUIET &); exec ACTOR b obeys",
}

func TestStopReachesDescendants(t *testing.T) {
	t.Parallel()
	for name, script := range descendants {
		actors := []string{"a"}
		if script[0] == '(' {
			actors = append(actors, "b")
		}
		t.Run(name+"/outlives os/exec", func(t *testing.T) {
			s := newStage(t)
			cmd := s.sh(fmt.Sprintf(script, "stays"))
			cmd.Stdout = nil
			s.startPlain(cmd, actors...)
			require.NoError(t, cmd.Process.Signal(unix.SIGTERM))
			_ = cmd.Wait()
			require.True(t, s.alive("a"))
		})
		t.Run(name+"/is asked once and awaited", func(t *testing.T) {
			s := newStage(t)
			p := s.start(s.sh(fmt.Sprintf(script, "stays")), Options{Grace: long}, actors...)
			p.Stop()
			s.hear("a terminated")
			p.Stop()
			requireRunning(t, p)
			s.dismiss("a")
			result := stopped(t, p)
			require.False(t, result.Killed || result.Survivors)
			require.Len(t, s.events(), len(actors))
		})
		t.Run(name+"/is killed", func(t *testing.T) {
			s := newStage(t)
			p := s.start(s.sh(fmt.Sprintf(script, "stays")), Options{Grace: short}, actors...)
			p.Stop()
			result := stopped(t, p)
			require.True(t, result.Killed)
			require.False(t, result.Survivors)
			s.requireDead(actors...)
		})
	}
}

func TestStopOfAGroup(t *testing.T) {
	s := newStage(t)
	p := s.start(s.sh("ACTOR child stays & exec ACTOR leader stays"), Options{Grace: NoEscalation}, "leader", "child")
	p.Stop()
	s.hear("leader terminated", "child terminated")
	s.dismiss("leader")
	requireRunning(t, p)
	p.Kill()
	require.Equal(t, Result{Canceled: true, Killed: true}, stopped(t, p))
	s.requireDead("child")
	require.Len(t, s.events(), 2)
}

func TestStopIsAnErrorEvenAfterExitZero(t *testing.T) {
	s := newStage(t)
	p := s.start(s.actorCmd("a", "obeys"), Options{Signal: unix.SIGHUP, Grace: long}, "a")
	p.Stop()
	require.Equal(t, Result{Canceled: true}, stopped(t, p))
	require.Equal(t, []string{"a hangup"}, s.events())
}

func TestStopWakesAStoppedChild(t *testing.T) {
	for _, target := range []Target{Tree, Leader} {
		s := newStage(t)
		p := s.start(s.sh("setsid ACTOR stray obeys & exec ACTOR leader obeys"), Options{Grace: long, Target: target}, "leader", "stray")
		for _, name := range []string{"leader", "stray"} {
			s.send(name, unix.SIGSTOP)
			eventually(t, func() bool { return s.state(name) == "T" })
		}
		p.Stop()
		require.Equal(t, Result{Canceled: true}, stopped(t, p))
		require.ElementsMatch(t, []string{"leader terminated", "stray terminated"}, s.events())
	}
}

func TestStopWakesAGrandchildBeforeItsParentDies(t *testing.T) {
	for range 10 {
		s := newStage(t)
		p := s.start(s.sh("ACTOR a stays & wait"), Options{Grace: long}, "a")
		s.send("a", unix.SIGSTOP)
		eventually(t, func() bool { return s.state("a") == "T" })
		p.Stop()
		s.hear("a terminated")
		s.dismiss("a")
		stopped(t, p)
		require.Equal(t, []string{"a terminated"}, s.events(), "no SIGHUP")
	}
}

func TestStopOfTheLeaderComesFirst(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	script := "ACTOR child stays & setsid BARE ACTOR stray stays QUIET & exec ACTOR leader stays"
	p := s.start(s.sh(script), TerraformOptions(), "leader", "child", "stray")
	p.Stop()
	s.hear("leader interrupt")
	requireRunning(t, p)
	require.Equal(t, []string{"leader interrupt"}, s.events())

	s.dismiss("leader")
	s.hear("child interrupt", "stray interrupt")
	requireRunning(t, p)
	s.dismiss("child", "stray")
	require.Equal(t, Result{Canceled: true}, stopped(t, p))
	require.Len(t, s.events(), 3)
}

func TestStopSparesTheCleanUp(t *testing.T) {
	s := newStage(t)
	script := `clean() { setsid ACTOR cleaner stays & exit; }; trap clean TERM; ACTOR a obeys & wait`
	p := s.start(s.sh(script), Options{Grace: long}, "a")
	p.Stop()
	s.ready("cleaner")
	requireRunning(t, p)
	s.dismiss("cleaner")
	require.False(t, stopped(t, p).Killed)
	require.Equal(t, []string{"a terminated"}, s.events())
}

func TestStopSparesOtherRuns(t *testing.T) {
	s := newStage(t)
	first := s.start(s.sh("setsid ACTOR first stays & wait"), Options{Grace: short, Leftovers: StopAll}, "first")
	second := s.start(s.sh("(setsid ACTOR daemon stays &); exec ACTOR second stays"), Options{}, "second", "daemon")
	s.startPlain(s.actorCmd("plain", "stays"), "plain")
	first.Stop()
	stopped(t, first)
	requireRunning(t, second)
	s.dismiss("second", "daemon", "plain")
	require.Subset(t, []string{"first terminated"}, s.events())
}

func TestStopOfManyRuns(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var runs []*Process
	for range 40 {
		cmd := exec.Command("sh", "-c", "setsid sh -c 'echo; exec sleep 100' & wait")
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		p, err := Start(ctx, cmd, Options{Grace: long})
		require.NoError(t, err)
		_, err = out.Read(make([]byte, 1))
		require.NoError(t, err)
		runs = append(runs, p)
	}
	cancel()
	for _, p := range runs {
		require.Equal(t, Result{ExitCode: -1, Canceled: true}, stopped(t, p))
	}
}

func TestKillEndsATreeThatKeepsForking(t *testing.T) {
	s := newStage(t)
	cmd := s.sh("ACTOR a stays & for i in $(seq 300); do setsid sleep 20 & sleep 0.002; done; wait")
	cmd.Stdout = nil
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	p := s.start(cmd, Options{}, "a")
	p.Kill()
	<-p.Done()
	require.NoError(t, out.(*os.File).SetReadDeadline(time.Now().Add(10*time.Second)))
	_, err = io.ReadAll(out)
	require.NoError(t, err, "a process still holds the pipe")
}

func TestSurvivorThatCannotBeFound(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	script := "(setsid BARE ACTOR lost stays 5>&1 QUIET &); exec ACTOR a obeys"
	p := s.start(s.sh(script), Options{Grace: long}, "lost", "a")
	p.Stop()
	require.Equal(t, Result{Canceled: true, Survivors: true}, stopped(t, p))
	s.dismiss("lost")
}
