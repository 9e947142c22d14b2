//go:build unix

package moduledir

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tfcli"
)

const twoModules = `{"Modules":[{"Key":"a","Source":"s","Dir":".terraform/modules/a"},` +
	`{"Key":"b","Source":"s","Dir":".terraform/modules/b"}]}`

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
	w.configure("s")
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

// configure sets the source of a. That of b is as recorded.
func (w workspace) configure(source string) {
	w.write("../../main.tf", "module \"a\" { source = \""+source+"\" }\nmodule \"b\" { source = \"s\" }\n")
}

func (w workspace) read(name string) string {
	text, err := os.ReadFile(w.path(name))
	require.NoError(w, err)
	return string(text)
}

func (w workspace) remove(name string) { require.NoError(w, os.RemoveAll(w.path(name))) }

// kill is a run whose runner dies with the tool.
func (w workspace) kill(args []string, tool func()) {
	w.inv.Args = args
	killed, err := Lock(w.Context(), w.inv, func() {})
	require.NoError(w, err)
	_, _, err = killed.Begin(w.Context())
	require.NoError(w, err)
	tool()
	require.NoError(w, errors.Join(killed.running.Revoke(), killed.turn.Revoke()))
}

// copied has new inodes and times, and no hard links.
func (w workspace) copied() workspace {
	other := newWorkspace(w.T)
	require.NoError(w, os.CopyFS(other.inv.Dir, os.DirFS(w.inv.Dir)))
	return other
}

var upgrade = []string{"-upgrade"}

func TestAStopInTheMiddleOfADeletionIsSeenWhateverTheExitCode(t *testing.T) {
	for _, outcome := range []Outcome{Stopped, Failed} {
		w := withModules(t)
		w.configure("other")
		w.run(outcome, func() { w.remove("a/sub/main.tf") })
		require.Equal(t, outcome == Stopped, Check(w.inv) != nil)
		require.FileExists(t, w.path("a/sub/main.tf"))
		require.JSONEq(t, twoModules, w.read(manifestFile))
		w.run(Failed, func() {})
		require.NoError(t, Check(w.inv))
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
	for content, stays := range map[string]bool{"# newer\n": true, "": false} { // empty, as after a power cut
		w := withModules(t)
		w.kill(upgrade, func() { w.remove("a") })
		w.write("a/outputs.tf", "")
		w.write("a/fix.tf", content)
		w.write(manifestFile, twoModules)
		w = w.copied()
		w.run(Succeeded, func() {})
		require.Equal(t, stays, exists(w.path("a/fix.tf")))
	}
}

func TestAModuleThatAKilledInitHadNoReasonToWriteStays(t *testing.T) {
	w := withModules(t)
	w.configure("other")
	w.kill(nil, func() { w.remove("b/main.tf"); w.write("b/mine.tf", "# edited\n") })
	w = w.copied()
	w.run(Failed, func() {})
	require.NoFileExists(t, w.path("b/main.tf"))
	require.FileExists(t, w.path("b/mine.tf"))
	require.FileExists(t, w.path("a/main.tf"), "it was at risk, but not reached")
}

func TestAnUpgradeThatChangedNothingElseIsAsIfItHadNeverRun(t *testing.T) {
	w := withModules(t)
	require.NoError(t, os.Symlink("main.tf", w.path("a/link")))
	w.inv.Args = upgrade
	w.run(Failed, func() {
		w.remove("a")
		w.remove("b")
		w.write("b/main.tf", "# whole\n")
		w.write(manifestFile, `{"Modules":[{"Key":"b","Source":"s","Dir":".terraform/modules/b"}]}`) // as OpenTofu does
	})
	require.Equal(t, "# whole\n", w.read("a/link"))
	require.Contains(t, w.read(manifestFile), `"Key":"a"`)
	require.NoDirExists(t, w.path(backupDir))
}

func TestAnOldCopyDoesNotGoBackAmongNewModules(t *testing.T) {
	for name, source := range map[string]string{"a is upgraded": "s", "the next init will upgrade a": "other"} {
		w := withModules(t)
		w.configure(source)
		w.inv.Args = upgrade
		w.run(Failed, func() {
			if w.remove("b"); source == "s" {
				w.remove("a")
				w.write("a/newer.tf", "# has lost a resource to b\n")
				w.write(manifestFile, twoModules)
			}
		})
		require.Equal(t, source == "s", exists(w.path("a/newer.tf")), name)
		w.inv.Args = nil
		w.run(Failed, func() {})
		require.NoDirExists(t, w.path("b"), name)
		require.FileExists(t, w.path(backupDir+"/b/main.tf"), "it has no replacement yet")
		w.run(Succeeded, func() { w.write("b/newer.tf", "# new\n") })
		require.NoDirExists(t, w.path(backupDir))
	}
}

func TestAnUpgradeThatFailsAfterItsModulesKeepsThem(t *testing.T) {
	w := withModules(t)
	w.inv.Args = upgrade
	records := strings.Replace(twoModules, `"s","Dir":".terraform/modules/b"`, `"./b","Dir":"b"`, 1)
	w.run(Failed, func() {
		w.remove("a")
		w.remove("b")
		w.write("a/newer.tf", "# newer\n")
		w.write(manifestFile, records)
	})
	require.FileExists(t, w.path("a/newer.tf"))
	require.NoDirExists(t, w.path("b"))
	require.Equal(t, records, w.read(manifestFile))
}

func TestWhatIsInDoubtIsSetAsideAndNamed(t *testing.T) {
	w := withModules(t)
	w.kill(upgrade, func() { w.remove("a"); w.write("a/unpacked.tf", "# all of the archive, or part\n") })
	w.remove("b/main.tf")
	w.write("b/mine.tf", "# edited\n")
	in, err := Lock(t.Context(), w.inv, func() {})
	require.NoError(t, err)
	var log strings.Builder
	in.Report(t.Context(), slog.New(slog.NewTextHandler(&log, nil)))
	in.Unlock()
	require.NoDirExists(t, w.path("a"))
	require.Contains(t, log.String(), w.path(asideDir+"/a"))
	w.run(Succeeded, func() {})
	require.FileExists(t, w.path(asideDir+"/a/unpacked.tf"))
	require.FileExists(t, w.path(asideDir+"/b/mine.tf"))
}

func TestACloneIsFinishedOnlyAtItsRef(t *testing.T) {
	w := withModules(t)
	w.inv.Env = []string{"PATH=" + os.Getenv("PATH")}
	git := func(args ...string) {
		_, err := LocalGit(w.inv.Env)(t.Context(), "", append([]string{"-C", w.path("a"), "-c", "user.name=t", "-c", "user.email=t@t"}, args...)...)
		require.NoError(t, err)
	}
	finished := func(source, version string) bool {
		return (&Install{inv: w.inv}).isFinishedClone(t.Context(), record{Key: "a", Source: source, Version: version})
	}
	git("init")
	git("add", ".")
	git("commit", "-m", "one")
	git("tag", "v1")
	git("commit", "--allow-empty", "-m", "two")
	require.True(t, finished("s", ""))
	require.False(t, finished("s?ref=v1", "") || finished("s", "1.0.0"))
	git("checkout", "v1")
	require.True(t, finished("s?ref=v1", "") && finished("s", "1.0.0"))
	w.remove("a/sub")
	require.False(t, finished("s?ref=v1", ""))
}

func TestABlockAcceptsWhatTheToolRecordsForIt(t *testing.T) {
	const registry = "registry.terraform.io/n/m/p"
	for _, c := range []struct {
		call     call
		recorded string
		accepts  bool
	}{
		{call{"github.com/o/r?ref=a/b&depth=1", ""}, "git::https://github.com/o/r.git?depth=1&ref=a%2Fb", true},
		{call{"github.com/o/r//sub?ref=v1", ""}, "git::https://github.com/o/r.git//sub?ref=v1", true},
		{call{"github.com/o/r?ref=v2", ""}, "git::https://github.com/o/r.git?ref=v1", false},
		{call{"git@github.com:o/r.git", ""}, "git::ssh://git@github.com/o/r.git", true},
		{call{"git@github.com:o/r.git", ""}, "git::https://github.com/o/r.git", false},
		{call{"/srv/m", ""}, "file:///srv/m", true},
		{call{"./m/", ""}, "./m", true},
		{call{"n/m/p", "1.2.3"}, registry, true},
		{call{"n/m/p", "~> 1.1"}, registry, true},
		{call{"n/m/p", "~> 1.1.0"}, registry, false},
		{call{"n/m/p", ">= 1, < 2.0"}, registry, true},
		{call{"n/m/p", ">= 1, != 1.2.3"}, registry, false},
	} {
		require.Equal(t, c.accepts, c.call.accepts(record{Source: c.recorded, Version: "1.2.3"}), c)
	}
}

func TestBlocksAreReadFromJSONAndOverrides(t *testing.T) {
	w := withModules(t)
	w.write("../../a_override.tf", `module "a" { version = "2" }`)
	w.write("../../more.tf.json", `{"module":{"c":{"source":"t"}}}`)
	w.write("../../more.tofu", `module "d" { source = var.source }`)
	require.Equal(t, map[string]call{"a": {"s", "2"}, "b": {"s", ""}, "c": {"t", ""}}, readCalls(w.inv.Dir))
}
