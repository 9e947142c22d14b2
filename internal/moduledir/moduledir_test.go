//go:build unix

package moduledir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tfcli"
)

const twoModules = `{"Modules":[{"Key":"a","Source":"s","Dir":"a"},{"Key":"b","Source":"s","Dir":"b"}]}`

type workspace struct {
	*testing.T
	inv tfcli.Invocation
}

func newWorkspace(t *testing.T) workspace {
	inv, err := tfcli.Parse(t.TempDir(), []string{"init"}, []string{})
	require.NoError(t, err)
	return workspace{t, inv}
}

func withModules(t *testing.T) workspace {
	w := newWorkspace(t)
	w.write(manifestFile, twoModules)
	for _, name := range []string{"a/main.tf", "a/sub/main.tf", "b/main.tf"} {
		w.write(name, "# whole\n")
	}
	return w
}

func (w workspace) path(name string) string { return filepath.Join(w.inv.DataDir, "modules", name) }

func (w workspace) write(name, text string) {
	require.NoError(w, os.MkdirAll(filepath.Dir(w.path(name)), 0o777))
	require.NoError(w, os.WriteFile(w.path(name), []byte(text), 0o644))
}

func (w workspace) run(outcome Outcome, tool func()) {
	in, err := Lock(w.Context(), w.inv, func() {})
	require.NoError(w, err)
	defer in.Unlock()
	_, _, err = in.Begin(w.Context())
	require.NoError(w, err)
	require.NoError(w, Check(w.inv), "a run at work is not a stopped one")
	tool()
	require.NoError(w, in.End(w.Context(), outcome))
}

func TestAStopInTheMiddleOfADeletionIsSeenWhateverTheExitCode(t *testing.T) {
	for _, outcome := range []Outcome{Stopped, Failed} {
		w := withModules(t)
		w.run(outcome, func() { require.NoError(t, os.Remove(w.path("a/sub/main.tf"))) })
		require.Equal(t, outcome == Stopped, Check(w.inv) != nil)
		require.NoDirExists(t, w.path("a"))
		w.run(Failed, func() {})
		require.NoError(t, Check(w.inv))
		require.NoDirExists(t, w.path("a"))
		require.FileExists(t, w.path(suspectDir+"/a/main.tf"), "it has no replacement yet")
		require.FileExists(t, w.path("b/main.tf"))
	}
}

func TestAManifestThatAStopHasTornIsRestored(t *testing.T) {
	w := withModules(t)
	w.run(Stopped, func() { w.write(manifestFile, "") })
	w.run(Failed, func() {})
	text, err := os.ReadFile(w.path(manifestFile))
	require.NoError(t, err)
	require.JSONEq(t, twoModules, string(text))
}

func TestNothingIsLeftWhereTheToolLeavesNothing(t *testing.T) {
	w := newWorkspace(t)
	w.run(Succeeded, func() {})
	require.NoDirExists(t, w.inv.DataDir)
}

func TestAReadOnlyWorkspaceNeedsNoMarker(t *testing.T) {
	w := withModules(t)
	require.NoError(t, os.Chmod(w.inv.DataDir, 0o555))
	t.Cleanup(func() { require.NoError(t, os.Chmod(w.inv.DataDir, 0o755)) })
	w.run(Succeeded, func() {})
	require.NoError(t, Check(w.inv))
}

func TestANewerMarkerIsRefusedAndKept(t *testing.T) {
	w := withModules(t)
	w.write("../"+markerFile, `{"version":2}`)
	_, err := Lock(t.Context(), w.inv, func() {})
	require.ErrorContains(t, err, "format version 2")
	require.ErrorIs(t, Check(w.inv), ErrUnfinished)
}

func TestAnEarlierReleasesStoppedInitIsToldFromAFailedOne(t *testing.T) {
	w := withModules(t)
	w.write(manifestFile, twoModules)
	w.write(runningFile, "")
	w.write("b/main.tf", "# edited after a finished init\n")
	require.NoError(t, Check(w.inv), "it has only failed")
	require.NoError(t, os.RemoveAll(w.path("a")))
	w.write("a/.git/HEAD", "")
	require.ErrorIs(t, Check(w.inv), ErrUnfinished)
	w.run(Succeeded, func() {})
	require.NoDirExists(t, w.path("a"))
	require.FileExists(t, w.path("b/main.tf"))
}

func TestWhatAPlainInitHasInstalledSinceAKillStays(t *testing.T) {
	for _, args := range [][]string{nil, {"-upgrade"}} {
		for content, stays := range map[string]bool{"# newer\n": true, "": false} { // empty, as after a power cut
			w := withModules(t)
			w.inv.Args = args
			killed, err := Lock(t.Context(), w.inv, func() {})
			require.NoError(t, err)
			_, _, err = killed.Begin(t.Context())
			require.NoError(t, errors.Join(err, killed.running.Revoke(), killed.turn.Revoke()))

			require.FileExists(t, w.path("b/main.tf"), "a plain init finds what the killed one had not reached")
			require.NoError(t, os.Rename(w.path("a"), w.path("../old")))
			w.write("a/outputs.tf", "")
			w.write("a/fix.tf", content)
			require.NoError(t, os.Chtimes(w.path(manifestFile), time.Time{}, time.Now().Add(time.Second)))

			w.inv.Args = nil
			w.run(Succeeded, func() {})
			_, err = os.Stat(w.path("a/fix.tf"))
			require.Equal(t, stays, err == nil, args)
		}
	}
}

func TestAnUpgradeThatLosesOneModuleIsUndoneForAll(t *testing.T) {
	w := withModules(t)
	w.inv.Args = []string{"-upgrade"}
	w.run(Failed, func() { // OpenTofu records what it has done
		require.NoError(t, errors.Join(os.RemoveAll(w.path("a")), os.RemoveAll(w.path("b"))))
		w.write("a/newer.tf", "# has lost a resource to b\n")
		w.write(manifestFile, `{"Modules":[{"Key":"a","Source":"s","Dir":"a"}]}`)
	})
	require.NoFileExists(t, w.path("a/newer.tf"))
	require.FileExists(t, w.path("a/sub/main.tf"))
	require.FileExists(t, w.path("b/main.tf"))
	text, err := os.ReadFile(w.path(manifestFile))
	require.NoError(t, err)
	require.JSONEq(t, twoModules, string(text))
}
