package execx

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/execx/internal/proctree"

	"github.com/procsafe/procsafe/internal/testkit"
)

// Both an outer runner and its watchdog must treat a nested run alike.
var outerStops = map[string]func(s *stage, script string, actors ...string) (awaitEnd func()){
	"runner": func(s *stage, script string, actors ...string) func() {
		p := s.start(s.sh(script), Options{Grace: long}, actors...)
		p.Stop()
		return func() { require.False(s, stopped(s.T, p).Killed) }
	},
	"watchdog": func(s *stage, script string, actors ...string) func() {
		s.watched(job{Script: script}, actors...)
		s.send("runner", unix.SIGKILL)
		return func() { s.awaitDeath("watchdog") }
	},
}

// nestedScript returns a script that is the runner of j.
func (s *stage) nestedScript(prefix string, j job) string {
	j.Prefix = "inner "
	return "exec " + prefix + quoted(s.runnerCmd(j))
}

func TestANestedRunIsLeftToItsSupervisor(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for outer, stop := range outerStops {
		for supervisor, inner := range map[string]job{"runner": {Forwards: true}, "watchdog": {Watchdog: true}} {
			for environment, prefix := range map[string]string{"kept": "", "cleared": "env -u " + proctree.RunVariable + " "} {
				t.Run(outer+"/"+supervisor+"/environment "+environment, func(t *testing.T) {
					s := newStage(t)
					inner.Script, inner.Signal, inner.Grace = "BARE ACTOR bare stays & exec ACTOR tool stays", unix.SIGINT, long
					awaitEnd := stop(s, s.nestedScript(prefix, inner), "inner runner", "tool", "bare")
					s.hear("tool interrupt", "bare interrupt")
					letWatchdogAct()
					s.dismiss("tool", "bare")
					awaitEnd()
					require.Len(t, s.events(), 2)
				})
			}
		}
	}
}

func TestANestedRunWhoseRunnerDiesIsSignalled(t *testing.T) {
	t.Parallel()
	for outer, stop := range outerStops {
		t.Run(outer, func(t *testing.T) {
			s := newStage(t)
			inner := job{Script: "(setsid ACTOR daemon stays &); exec ACTOR tool stays"}
			awaitEnd := stop(s, s.nestedScript("", inner), "inner runner", "tool", "daemon")
			s.hear("tool terminated", "daemon terminated")
			letWatchdogAct()
			s.dismiss("tool", "daemon")
			awaitEnd()
			require.Len(t, s.events(), 2)
		})
		t.Run(outer+" in the grace", func(t *testing.T) {
			s := newStage(t)
			inner := job{Script: "exec ACTOR tool obeys", Deaf: true}
			awaitEnd := stop(s, s.nestedScript("", inner), "inner runner", "tool")
			letWatchdogAct()
			require.Empty(t, s.events())
			s.send("inner runner", unix.SIGKILL)
			awaitEnd()
			require.Equal(t, []string{"tool terminated"}, s.events())
		})
	}
}

func TestOurGraceBoundsANestedRun(t *testing.T) {
	s := newStage(t)
	nested := job{Script: "(setsid ACTOR tool stays QUIET &); exec ACTOR b stays", Forwards: true, Grace: NoEscalation}
	p := s.start(s.runnerCmd(nested), Options{Grace: short}, "runner", "tool", "b")
	p.Stop()
	require.True(t, stopped(t, p).Killed)
	s.requireDead("runner", "tool", "b")
}
