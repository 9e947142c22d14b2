package tfrun

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// fake returns commands whose tool is the shell script. The tests with real tools
// are in the e2e module.
func fake(t *testing.T, script string, args ...string) func() *exec.Cmd {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/terraform", []byte("#!/bin/sh\n"+script), 0o755))
	return func() *exec.Cmd {
		cmd := exec.Command(dir+"/terraform", args...)
		cmd.Dir = dir
		return cmd
	}
}

func open(t *testing.T, dir string, opts Options) *Runner {
	runner, err := Open(dir, opts)
	require.NoError(t, err)
	return runner
}

func TestEachCommandGetsTheLayersThatItNeeds(t *testing.T) {
	runner := open(t, t.TempDir(), Options{})
	for args, want := range map[string][2]bool{
		"init": {true, true}, "-chdir=. init -upgrade": {true, true}, "plan": {false, true}, "state rm a.b": {false, true},
		"workspace new a": {false, true}, "query": {false, true}, "nextyear": {false, true}, "apply missing.plan": {false, true},
		"version": {}, "state list": {}, "workspace list": {}, "show tfplan": {}, "force-unlock x": {false, true}, "plan -help": {},
	} {
		report, err := runner.Run(t.Context(), "", fake(t, "exit 2", strings.Fields(args)...))
		require.ErrorAs(t, err, new(*exec.ExitError), args)
		require.Equal(t, 2, report.Result.ExitCode)
		require.Equal(t, want, [2]bool{report.Init.Attempts > 0, report.State != statelock.Report{}}, args)
	}
}

func TestOneTimeoutAndOneKillHoldForTheWholeCall(t *testing.T) {
	testkit.Slow(t)
	failing := fake(t, "echo 'Error: Failed to install provider: 503 Service Unavailable' >&2; exit 1", "init")
	opts := Options{Exec: execx.Options{Timeout: time.Second}, Cache: cachedir.Options{Retry: execx.Retry{Initial: time.Hour}}}
	report, err := open(t, t.TempDir(), opts).Run(t.Context(), "", failing)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, report.Result.TimedOut)

	kill := make(chan struct{})
	opts.Exec = execx.Options{Kill: kill}
	opts.Cache.Retry.If = func(error) bool { close(kill); return true }
	report, err = open(t, t.TempDir(), opts).Run(t.Context(), "", failing)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 1, report.Init.Attempts)
}

func TestParallelHoldsBetweenRunners(t *testing.T) {
	dir, gate := t.TempDir(), testkit.TempGate(t)
	first, held, done := open(t, dir, Options{Parallel: 1}), fake(t, gate.Script(), "plan"), make(chan error)
	go func() {
		_, err := first.Run(t.Context(), "", held)
		done <- err
	}()
	require.NoError(t, gate.Await(t.Context()))
	report, err := open(t, dir, Options{Parallel: 1, Exec: execx.Options{Timeout: 100 * time.Millisecond}}).Run(t.Context(), "", fake(t, "", "version"))
	require.ErrorContains(t, err, "slots")
	require.Equal(t, execx.Result{ExitCode: -1, TimedOut: true}, report.Result)
	gate.Open()
	require.NoError(t, <-done)
	_, err = open(t, dir, Options{Parallel: 1}).Run(t.Context(), "", fake(t, "", "version"))
	require.NoError(t, err)
}

func TestADaemonKeepsNoSlot(t *testing.T) {
	for _, command := range []string{"version", "init", "apply"} {
		dir, gate := t.TempDir(), testkit.TempGate(t)
		runner := open(t, dir, Options{Parallel: 1, Exec: execx.Options{Leftovers: execx.Keep}})
		daemon := "sh -c " + testkit.ShellQuote("ls -l /proc/$$/fd >open; "+gate.Script())
		newCmd := fake(t, daemon+" >/dev/null 2>&1 & echo 'Error: Invalid value' >&2; exit 1", command)
		_, err := runner.Run(t.Context(), "", newCmd)
		require.ErrorAs(t, err, new(*exec.ExitError))
		require.NoError(t, gate.Await(t.Context()))

		descriptors, err := os.ReadFile(newCmd().Dir + "/open")
		require.NoError(t, err)
		require.Contains(t, string(descriptors), "slots/slot-0", "closing ours would not free it")
		status, err := lockfile.InspectSlots(dir + "/slots")
		require.NoError(t, err)
		require.False(t, status.Held, command)
	}
}

func TestAnUnknownStateRunsAndKeepsWhatItCannotSave(t *testing.T) {
	runner := open(t, t.TempDir(), Options{})
	apply := fake(t, "echo {} >errored.tfstate; exit 1", "apply", "terraform")
	report, err := runner.Run(t.Context(), "", apply)
	require.ErrorIs(t, err, statelock.ErrUnsavedState)
	require.True(t, statelock.IsUnknownState(report.StateKey))
	require.FileExists(t, report.State.UnsavedState)

	report, err = runner.Run(t.Context(), "", apply)
	require.ErrorIs(t, err, statelock.ErrUnsavedState)
	require.Equal(t, -1, report.Result.ExitCode, "the next is not started")
}

func TestWhatCannotBeProtectedStillRuns(t *testing.T) {
	for _, test := range [][2]string{{"journal", "plan"}, {"journal", "init"}, {"cache", "init"}, {"", "-chdir= plan"}} {
		var log strings.Builder
		dir := t.TempDir()
		runner := open(t, dir, Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))})
		if broken := test[0]; broken != "" {
			require.NoError(t, os.RemoveAll(dir+"/"+broken))
			require.NoError(t, os.WriteFile(dir+"/"+broken, nil, 0o600))
		}
		newCmd := fake(t, "echo >>ran", strings.Fields(test[1])...)
		report, err := runner.Run(t.Context(), "", newCmd)
		require.NoError(t, err, test)
		require.True(t, report.Unprotected)
		ran, _ := os.ReadFile(newCmd().Dir + "/ran")
		require.Equal(t, "\n", string(ran))
		require.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
	}
}

func TestBadInput(t *testing.T) {
	_, noDir := Open("", Options{})
	_, negative := Open(t.TempDir(), Options{Parallel: -1})
	_, noFunc := open(t, t.TempDir(), Options{}).Run(t.Context(), "", nil)
	_, noCmd := open(t, t.TempDir(), Options{}).Run(t.Context(), "", func() *exec.Cmd { return nil })
	for _, err := range []error{noDir, negative, noFunc, noCmd} {
		require.ErrorContains(t, err, "tfrun: ")
	}
}

func TestAGuardInsideInitFuncKeepsItsReasonAndIsNotRetried(t *testing.T) {
	for script, reason := range map[string]string{
		"printf 'Error: Error acquiring the state lock\\nLock Info:\\n  ID:        abc\\n' >&2; exit 1": `lock "abc"`,
		"exec sleep 30": "timed out",
	} {
		runner := open(t, t.TempDir(), Options{State: statelock.Options{Exec: execx.Options{Timeout: time.Second}}})
		init := fake(t, script, "init")
		report, err := runner.Cache().InitFunc(t.Context(), cachedir.Workspace{Dir: init().Dir}, func(ctx context.Context, _ map[string]string) error {
			_, err := runner.Guard().Run(ctx, "prod", init)
			return err
		})
		require.ErrorContains(t, err, reason)
		require.Equal(t, 1, report.Attempts)
	}
}
