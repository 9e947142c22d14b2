package execx

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
)

func toolOptions() Options {
	opts := TerraformOptions()
	opts.Grace = long
	return opts
}

// A toolStop starts a script, and returns how to begin its stop and to await its end.
type toolStop func(s *stage, argv []string, actors ...string) (stop, awaitEnd func())

// The runner and its watchdog must stop a tool alike.
var toolStops = map[string]toolStop{
	"runner": func(s *stage, argv []string, actors ...string) (_, _ func()) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout = NewCapture(0)
		p := s.start(cmd, toolOptions(), actors...)
		return p.Stop, func() { require.False(s, stopped(s.T, p).Killed) }
	},
	"watchdog": func(s *stage, argv []string, actors ...string) (_, _ func()) {
		s.watched(job{Argv: argv, Target: Tool, Signal: unix.SIGINT}, actors...)
		return func() { s.send("runner", unix.SIGKILL) }, func() { s.awaitDeath("watchdog") }
	},
}

// eachShell runs test for scripts that are given to -c, and in a file.
func eachShell(t *testing.T, script string, test func(s *stage, argv []string, start toolStop)) {
	for stopper, start := range toolStops {
		for _, shell := range []string{"sh", "bash", "sh file", "bash file"} {
			if stopper == "watchdog" && shell != "bash" {
				continue // it runs the same code
			}
			if strings.HasSuffix(shell, " file") && !strings.Contains(script, "trap") {
				continue // a stop reads a script only for its traps
			}
			t.Run(stopper+"/"+shell, func(t *testing.T) {
				if stopper != "runner" || shell != "bash" {
					testkit.Slow(t)
				}
				t.Parallel()
				s := newStage(t)
				argv := []string{shell, "-c", s.expand(script)}
				if program, inFile := strings.CutSuffix(shell, " file"); inFile {
					argv = []string{program, filepath.Join(t.TempDir(), "script")}
					require.NoError(t, os.WriteFile(argv[1], []byte(s.expand(script)+"\n"), 0o600))
				}
				test(s, argv, start)
			})
		}
	}
}

func TestAScriptWithoutATrapStartsNoFurtherStep(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"after the tool":       "TOOL a stays; SAY next",
		"before the tool":      "ACTOR a stays; TOOL next obeys",
		"after a substitution": "out=$(TOOL a stays); SAY next",
		"after a pipeline":     "TOOL a stays | cat; SAY next",
		"in a pipeline":        "yes | (TOOL a stays; SAY next) | cat; SAY next",
		"in the background":    "(TOOL a stays; SAY next) & wait; SAY next",
		"a trap for EXIT":      "trap : EXIT; TOOL a stays; SAY next",
		"a trap for TERM":      "trap : TERM; TOOL a stays; SAY next",
		"a comment":            "# trap x INT\nTOOL a stays; SAY next",
	} {
		t.Run(name, func(t *testing.T) {
			eachShell(t, script, func(s *stage, argv []string, start toolStop) {
				stop, awaitEnd := start(s, argv, "a")
				stop()
				s.hear("a interrupt")
				s.dismiss("a")
				awaitEnd()
				require.Equal(s, []string{"a interrupt"}, s.events())
				require.Nil(s, s.players["next"])
			})
		})
	}
}

func TestPlainBashGoesOnAfterAnInterrupt(t *testing.T) {
	s := newStage(t)
	cmd := exec.Command("bash", "-c", s.expand("TOOL a obeys; SAY next"))
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	s.startPlain(cmd, "a")
	require.NoError(t, unix.Kill(-cmd.Process.Pid, unix.SIGINT))
	s.hear("next")
}

func TestEveryTargetEndsAScriptWithoutATrap(t *testing.T) {
	for _, target := range []Target{Tree, Leader} {
		s := newStage(t)
		cmd := exec.Command("bash", "-c", s.expand("ACTOR a stays; SAY next"))
		p := s.start(cmd, Options{Target: target, Signal: os.Interrupt, Grace: long}, "a")
		s.players["shell"], _ = os.FindProcess(p.Pid())
		p.Stop()
		eventually(t, func() bool { return s.state("shell") == "T" || !s.alive("shell") })
		s.dismiss("a")
		require.False(t, stopped(t, p).Killed)
		require.NotContains(t, s.events(), "next")
	}
}

func TestAScriptWithATrapFinishes(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"it forwards":         `trap 'kill -INT $!' INT; TOOL a stays & wait $!; wait $!; SAY upload`,
		"under set -e":        `set -e; trap 'kill -TERM $!; wait $!; SAY upload' INT TERM; TOOL a stays & wait $!`,
		"it forwards late":    `trap 'sleep 0.5; kill -INT $!' INT; TOOL a stays & wait $!; wait $!; SAY upload`,
		"a job forwards late": `TOOL a stays & p=$!; trap '(sleep 0.5; kill -INT $p) &' INT; ACTOR b obeys & wait $p; wait $p; SAY upload`,
		"in the foreground":   `trap "SAY upload; exit" INT; TOOL a stays; SAY next`,
		"it ignores":          `trap '' INT; TOOL a stays; SAY upload`,
	} {
		t.Run(name, func(t *testing.T) {
			eachShell(t, script, func(s *stage, argv []string, start toolStop) {
				actors := map[bool][]string{false: {"a"}, true: {"a", "b"}}[name == "a job forwards late"]
				stop, awaitEnd := start(s, argv, actors...)
				stop()
				for len(s.heard) == 0 {
					s.listen()
				}
				if letWatchdogAct(); strings.Contains(name, "late") {
					time.Sleep(500 * time.Millisecond) // past its forward
				}
				require.Len(s, s.events(), 1, "one signal for the tool, and nothing else before its end")
				s.dismiss("a")
				awaitEnd()
				require.Contains(s, s.events(), "upload")
				require.NotContains(s, s.events(), "next")
			})
		})
	}
}

func TestAToolThatStartsDuringTheStopIsInterrupted(t *testing.T) {
	testkit.Slow(t)
	for _, target := range []Target{Tree, Leader, Tool} {
		for _, then := range []string{"exec TOOL late stays", "TOOL late stays; exit"} {
			s := newStage(t)
			cmd := exec.Command("bash", "-c", s.expand("trap 'SAY trapped' INT; ACTOR a stays; "+then))
			p := s.start(cmd, Options{Target: target, Signal: os.Interrupt, Grace: long}, "a")
			s.send("a", unix.SIGSTOP)
			eventually(t, func() bool { return s.state("a") == "T" })
			p.Stop()
			// A stop begins by continuing what is stopped.
			eventually(t, func() bool { return s.state("a") != "T" })
			requireRunning(t, p)
			s.dismiss("a")
			// It dies of the signal unless it has its handler by then.
			eventually(t, func() bool {
				if slices.Contains(s.events(), "late interrupt") {
					s.send("late", unix.SIGWINCH)
					s.heard = nil
				}
				select {
				case <-p.Done():
					return true
				default:
					return false
				}
			})
			require.False(t, stopped(t, p).Killed)
		}
	}
}

func TestATrapMayRunTheToolToKeepTheState(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	tool := filepath.Join(t.TempDir(), "tofu")
	require.NoError(t, os.Symlink("/bin/sed", tool))
	gate := testkit.TempGate(t)
	work := t.TempDir()
	require.NoError(t, os.WriteFile(work+"/state", nil, 0o600))
	// As for "tofu state pull", the first argument that is no option is "state".
	script := "trap : INT; TOOL a obeys; " + gate.Script() + " | " + tool + " -ep state - && SAY pulled"
	cmd := exec.Command("bash", "-c", s.expand(script))
	cmd.Dir = work
	p := s.start(cmd, toolOptions(), "a")
	p.Stop()
	require.NoError(t, gate.Await(t.Context()))
	letWatchdogAct()
	gate.Open()
	stopped(t, p)
	require.Contains(t, s.events(), "pulled")
}

func TestAToolThatSaysItHadASignalGetsNoSecond(t *testing.T) {
	testkit.Slow(t)
	for _, role := range []string{"announces", "stays"} {
		s := newStage(t)
		p := s.start(s.sh("TOOL a "+role+"; SAY next"), toolOptions(), "a")
		s.send("a", unix.SIGTERM)
		s.hear("a terminated")
		p.Stop()
		if role == "stays" { // nothing tells that one
			s.hear("a interrupt")
		}
		for range 4 {
			letWatchdogAct()
		}
		s.dismiss("a")
		stopped(t, p)
		require.Equal(t, role == "stays", slices.Contains(s.events(), "a interrupt"))
	}
}

func TestAnEarlierToolsInterruptDoesNotCount(t *testing.T) {
	s := newStage(t)
	p := s.start(s.sh("TOOL first announces; sleep 0.1; TOOL second obeys"), toolOptions(), "first")
	s.send("first", unix.SIGINT)
	s.hear("first interrupt")
	letWatchdogAct() // for the line to be read
	s.dismiss("first")
	s.ready("second")
	p.Stop()
	s.hear("second interrupt")
}

func TestASignalToEveryProcessIsTheOnlyOne(t *testing.T) {
	t.Parallel()
	for name, j := range map[string]job{
		"the runner stops its run": {Forwards: true, Script: "exec TOOL a stays QUIET"},
		"the runner dies of it":    {Script: "exec TOOL a stays"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			j.Target, j.Signal = Tool, unix.SIGINT
			s.watched(j, "a")
			for _, name := range []string{"watchdog", "runner", "a"} {
				s.send(name, unix.SIGTERM)
			}
			for range 4 {
				letWatchdogAct()
			}
			s.dismiss("a")
			s.awaitDeath("watchdog")
			require.Equal(t, []string{"a terminated"}, s.events())
		})
	}
}

func TestASignalThatMissedTheToolIsPassedOn(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := newStage(t)
	s.watched(job{Forwards: true, Script: "exec TOOL a obeys", Target: Tool, Signal: unix.SIGINT}, "a")
	s.send("watchdog", unix.SIGTERM)
	s.send("runner", unix.SIGTERM)
	s.hear("a interrupt")
}

func TestSilenceBehindAStalledReaderProvesNothing(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := newStage(t)
	resume := make(chan struct{})
	cmd := s.sh("echo; exec TOOL a announces")
	cmd.Stdout = writerFunc(func(p []byte) (int, error) { <-resume; return len(p), nil })
	p := s.start(cmd, Options{Target: Tool, Signal: os.Interrupt, Grace: 8 * time.Second, Watchdog: true}, "a")
	require.NoError(t, unix.Kill(p.watchdog.Pid(), unix.SIGTERM))
	s.send("a", unix.SIGTERM)
	p.Stop()
	time.Sleep(2500 * time.Millisecond) // a quarter of the grace is the longest wait for a sign
	close(resume)
	s.dismiss("a")
	stopped(t, p)
	require.Equal(t, []string{"a terminated"}, s.events())
}

func TestADaemonThatRestartsDoesNotHoldUpTheStop(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const loop = `for i in 1 2 3 4 5 6 7 8 9; do sleep 30; done`
	for _, daemon := range []string{"sh -c '" + loop + "' &", "setsid -f bash -c '" + loop + "'", "setsid -f ACTOR b stays"} {
		s := newStage(t)
		cmd := s.sh("(" + daemon + ") QUIET; exec TOOL a obeys")
		p := s.start(cmd, toolOptions(), "a")
		if strings.Contains(daemon, "ACTOR") {
			s.ready("b")
		}
		p.Stop()
		if strings.Contains(daemon, "ACTOR") {
			s.hear("b terminated")
			s.dismiss("b")
		}
		result, _ := p.Wait()
		require.Less(t, result.Duration, 30*time.Second)
	}
}

func TestAToolOutlivesTheReaderOfItsOutput(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	p := s.start(s.sh("TOOL a announces | ACTOR reader stays"), toolOptions(), "a", "reader")
	p.Stop()
	s.hear("a interrupt")
	s.dismiss("reader")
	s.send("a", unix.SIGTERM) // at which it writes again
	s.hear("a terminated")
	s.dismiss("a")
}

func TestAToolsLeftovers(t *testing.T) {
	for ending, kept := range map[string]bool{"exit 0": true, "exit 1": true, "kill -KILL $$": false, "exit 137": false} {
		s := newStage(t)
		p := s.start(s.sh("ACTOR tunnel obeys QUIET & TOOL a stays; "+ending), toolOptions(), "tunnel", "a")
		s.dismiss("a")
		result, _ := p.Wait()
		require.Equal(t, kept, s.alive("tunnel"), ending)
		require.Equal(t, !kept, result.StoppedLeftovers)
	}
}
