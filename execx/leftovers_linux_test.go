package execx

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestLeftovers(t *testing.T) {
	const script = "ACTOR member obeys & setsid ACTOR daemon obeys & exec ACTOR leader stays"
	for mode, asked := range map[Leftovers][]string{
		StopGroup: {"member terminated"},
		StopAll:   {"member terminated", "daemon terminated"},
		Keep:      nil,
	} {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			p := s.start(s.sh(script), Options{Leftovers: mode, Grace: long, Drain: long}, "leader", "member", "daemon")
			s.dismiss("leader")
			result, err := p.Wait()
			require.NoError(t, err)
			require.Equal(t, Result{StoppedLeftovers: mode != Keep}, outcome(result))
			require.ElementsMatch(t, asked, s.events())
			require.Equal(t, mode == Keep, s.alive("member"))
			require.Equal(t, mode != StopAll, s.alive("daemon"))
		})
	}
}

func TestLeftoverThatStaysIsKilled(t *testing.T) {
	s := newStage(t)
	p := s.start(s.sh("ACTOR member stays & exec ACTOR leader stays"), Options{Grace: short}, "leader", "member")
	s.dismiss("leader")
	result, err := p.Wait()
	require.NoError(t, err)
	require.Equal(t, Result{Killed: true, StoppedLeftovers: true}, outcome(result))
	s.requireDead("member")
}

func TestLeftoverThatIsDeafToSIGINT(t *testing.T) {
	result, err := Run(t.Context(), exec.Command("sh", "-c", "trap '' INT; sleep 100 &"), Options{Signal: os.Interrupt})
	require.NoError(t, err)
	require.False(t, result.Killed)
	require.Less(t, result.Duration, defaultGrace)
}

func TestLeftoverThatIsAboutToDetach(t *testing.T) {
	s := newStage(t)
	cmd := s.sh("setsid ACTOR daemon talks &")
	_, err := Run(t.Context(), cmd, Options{})
	require.NoError(t, err)
	s.ready("daemon")
	s.send("daemon", syscall.SIGHUP)
	s.hear("daemon hangup") // it has written to the pipe, and lived
	require.Empty(t, cmd.Stdout.(*Capture).String())
}

func TestOutputOfAProcessSubstitution(t *testing.T) {
	testkit.Slow(t)
	run := func(wait time.Duration) (string, Result) {
		cmd, out := exec.Command("bash", "-c", "echo plan > >(sleep 1; cat)"), NewCapture(0)
		cmd.Stdout = out
		result, err := Run(t.Context(), cmd, Options{WaitOutput: wait})
		require.NoError(t, err)
		return out.String(), outcome(result)
	}
	out, result := run(0)
	require.Empty(t, out)
	require.Equal(t, Result{StoppedLeftovers: true}, result)

	out, result = run(time.Hour)
	require.Equal(t, "plan\n", out)
	require.Equal(t, Result{}, result)
}

func TestWaitOutputEndsWithItsTimeOrACancel(t *testing.T) {
	t.Parallel()
	for _, wait := range []time.Duration{short, time.Hour} {
		s := newStage(t)
		p := s.start(s.sh("ACTOR member obeys & exec ACTOR leader stays"), Options{WaitOutput: wait}, "leader", "member")
		s.dismiss("leader")
		if wait > short {
			requireRunning(t, p)
			p.Stop()
		}
		result, _ := p.Wait()
		require.True(t, result.StoppedLeftovers)
		s.requireDead("member")
	}
}
