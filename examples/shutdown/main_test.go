//go:build unix

package main

import (
	"bufio"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"shutdown": run}) }

// terminate runs a script in each of the directories, two at a time, and sends
// SIGTERM once two have printed a line. It calls seen for each later line, and
// returns them all.
func terminate(t *testing.T, period, dirs, script string, seen func()) []string {
	cmd := testkit.Helper("shutdown", "-grace-period", period, "-parallel", "2", "-dirs", dirs, "sh", "-c", script)
	cmd.Dir = t.TempDir()
	for dir := range strings.SplitSeq(dirs, ",") {
		require.NoError(t, os.Mkdir(filepath.Join(cmd.Dir, dir), 0o755))
	}
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(out)
	for range 2 {
		require.True(t, lines.Scan())
	}
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	var rest []string
	for lines.Scan() {
		rest = append(rest, lines.Text())
		seen()
	}
	require.EqualError(t, cmd.Wait(), "exit status 1")
	return rest
}

func TestRunsMayFinishAndNoneStarts(t *testing.T) {
	gate := testkit.TempGate(t)
	lines := terminate(t, "10m", "a,b,c", "echo; "+gate.Script(), gate.Open)
	require.ElementsMatch(t, []string{"a: finished", "b: finished", "c: not started"}, lines)
}

func TestRunsAreAskedThenKilled(t *testing.T) {
	testkit.Slow(t)
	script := `case $PWD in */polite) trap exit INT;; *) trap '' INT;; esac; echo; for i in $(seq 2000); do sleep 0.05; done`
	lines := terminate(t, "3s", "polite,deaf", script, func() {})
	require.Equal(t, []string{"polite: stopped gracefully", "deaf: killed; its state may be locked and incomplete"}, lines)
}

func TestTheScheduleFitsThePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		terminating, sigterm := context.WithCancel(t.Context())
		ctx, opts := drain(terminating, 300*time.Second)
		time.Sleep(time.Hour)
		sigterm()
		began := time.Now()
		<-ctx.Done()
		require.Equal(t, 100*time.Second, time.Since(began))
		<-opts.Kill
		require.Equal(t, 270*time.Second, time.Since(began))
	})
}

func TestThePodGivesThePeriodThatItsFlagNames(t *testing.T) {
	pod, err := os.ReadFile("pod.yaml")
	require.NoError(t, err)
	seconds := regexp.MustCompile(`terminationGracePeriodSeconds: (\d+)`).FindSubmatch(pod)
	require.Contains(t, string(pod), "-grace-period="+string(seconds[1])+"s")
}
