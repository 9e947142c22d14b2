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

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

const twoModules = `{"Modules":[{"Key":"","Source":"","Dir":"."},{"Key":"a","Source":"s","Dir":".terraform/modules/a"},` +
	`{"Key":"b","Source":"s","Dir":".terraform/modules/b"}]}`

type workspace struct {
	*testing.T
	inv tf.Invocation
}

func newWorkspace(t *testing.T) workspace {
	inv, err := tf.Parse(t.TempDir(), []string{"init"}, []string{})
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

// beginToDelete gets as far as the files, and not to the sentinel.
func (w workspace) beginToDelete(key string) {
	for _, name := range firstFiles(w.path(key), "", 3) {
		w.remove(key + "/" + name)
	}
}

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
		w.inv.Args = upgrade
		w.run(outcome, func() { w.beginToDelete("a") })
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

func TestAModuleThatTakesNoSentinelStays(t *testing.T) {
	w := withModules(t)
	w.write("a/"+sentinel, "in the way, as a read-only directory is for any user but root")
	w.run(Stopped, func() { w.remove("a/" + sentinel) })
	w.run(Failed, func() {})
	require.FileExists(t, w.path("a/main.tf"))
}

func TestTheToolSeesNoNewFileInAModule(t *testing.T) {
	w := withModules(t)
	w.run(Succeeded, func() { require.Equal(t, []string{"main.tf"}, firstFiles(w.path("b"), "", 9)) })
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
		require.Equal(t, stays, disk.Exists(w.path("a/fix.tf")))
	}
}

func TestAnEditADeletionAndACopyAreNoEvidence(t *testing.T) {
	for _, args := range [][]string{nil, upgrade} {
		w := withModules(t)
		w.configure("other")
		w.kill(args, func() {})
		w.remove("a/main.tf")
		w.remove("b/main.tf")
		w.write("b/main.tf", "# saved under a new inode\n")
		w = w.copied()
		w.run(Failed, func() {})
		require.NoFileExists(t, w.path("a/main.tf"))
		require.FileExists(t, w.path("a/sub/main.tf"))
		require.Equal(t, "# saved under a new inode\n", w.read("b/main.tf"))
		require.NoDirExists(t, w.path(backupDir))
	}
}

func TestASuccessLeavesEditsAndNothingOfOurs(t *testing.T) {
	for _, args := range [][]string{nil, upgrade} {
		w := withModules(t)
		w.inv.Args = args
		w.run(Succeeded, func() { w.beginToDelete("a"); w.write("a/new.tf", "") })
		require.FileExists(t, w.path("a/new.tf"))
		require.NoFileExists(t, w.path("a/main.tf"))
		require.Equal(t, twoModules, w.read(manifestFile))
		require.NoError(t, filepath.WalkDir(w.inv.DataDir, func(_ string, entry os.DirEntry, err error) error {
			require.NotContains(t, entry.Name(), "procsafe")
			return err
		}))
	}
}

func TestNoLaterRunPutsABackupBack(t *testing.T) {
	w := withModules(t)
	w.kill(upgrade, func() { w.remove("a") })
	for _, w.inv.Args = range [][]string{nil, upgrade} {
		w.run(Failed, func() {})
		require.NoDirExists(t, w.path("a"))
		require.FileExists(t, w.path(backupDir+"/a/main.tf"))
	}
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
		require.Equal(t, source == "s", disk.Exists(w.path("a/newer.tf")), name)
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
	in, err := Lock(t.Context(), w.inv, func() {})
	require.NoError(t, err)
	var log strings.Builder
	in.Report(t.Context(), slog.New(slog.NewTextHandler(&log, nil)))
	in.Unlock()
	require.NoDirExists(t, w.path("a"))
	require.Contains(t, log.String(), w.path(asideDir+"/a"))
	w.run(Succeeded, func() {})
	require.FileExists(t, w.path(asideDir+"/a/unpacked.tf"))
}

func TestACloneIsFinishedOnlyAtItsSourceAndRef(t *testing.T) {
	w := withModules(t)
	w.inv.Env = []string{"PATH=" + os.Getenv("PATH")}
	git := func(line string) {
		_, err := LocalGit(w.inv.Env)(t.Context(), "",
			append([]string{"-C", w.path("a")}, strings.Fields("-c user.name=t -c user.email=t@t "+line)...)...)
		require.NoError(t, err)
	}
	judge := func(source string) verdict {
		return dataDir{w.inv}.judgeClone(t.Context(), record{Key: "a", Source: source})
	}
	for _, line := range []string{
		"init", "add .", "commit -m one", "tag v1", "commit --allow-empty -m two", "reflog expire --expire=all --all",
		"remote add origin file:///r", "update-ref refs/remotes/origin/HEAD HEAD",
	} {
		git(line)
	}
	require.Equal(t, replaced, judge("git::file:///r"))
	require.Equal(t, broken, judge("git::file:///r?ref=v1"))
	git("checkout v1")
	require.Equal(t, replaced, judge("git::file:///r//sub?ref=v1"))
	require.Equal(t, broken, judge("git::file:///r"))
	require.Equal(t, broken, judge("git::file:///r2?ref=v1"))
	require.Equal(t, unproven, judge("registry.terraform.io/n/m/p"))
	git("update-ref refs/remotes/origin/next HEAD")
	require.Equal(t, replaced, judge("git::file:///r?ref=next"), "terraform makes no local branch")
	git("update-ref refs/remotes/origin/next refs/remotes/origin/HEAD")
	require.Equal(t, replaced, judge("git::file:///r?ref=next"), "a person has fetched since")
	git("update-ref refs/remotes/origin/later refs/remotes/origin/HEAD")
	require.Equal(t, broken, judge("git::file:///r?ref=later"), "an ancestor is another ref")
	w.remove("a/sub")
	require.Equal(t, unproven, judge("git::file:///r?ref=v1"))
	git("checkout -b commit-fix")
	require.Equal(t, broken, judge("git::file:///fork"))
	git("commit --allow-empty -m mine")
	require.Equal(t, unproven, judge("git::file:///fork"), "it may be half deleted")
	git("restore .")
	require.Equal(t, replaced, judge("git::file:///fork"), "a person has committed since")
}

func TestModulesThatWereAllAbsentAreWatchedToo(t *testing.T) {
	w := withModules(t)
	w.remove("a")
	w.remove("b")
	w.kill(nil, func() { w.write("a/part.tf", "# of an archive\n") })
	w.run(Failed, func() {})
	require.NoDirExists(t, w.path("a"))
}

func TestACopyWithoutEmptyDirectoriesLosesNoModule(t *testing.T) {
	w := withModules(t)
	w.kill(nil, func() {})
	for _, dir := range []string{"", "a/", "b/"} {
		w.remove(dir + sentinel)
	}
	w.run(Succeeded, func() {})
	require.FileExists(t, w.path("a/main.tf"))
}

func TestAModuleIsPendingUnlessItsBlockRepeatsItsRecord(t *testing.T) {
	records := []record{{Dir: "."}, {Key: "r", Source: "registry.terraform.io/n/m/p", Version: "1.2.3", Dir: t.TempDir()}}
	for _, c := range []struct {
		file, text string
		pending    []string
	}{
		{"main.tf", "module \"r\" {\nsource = \"n/m/p\"\nversion = \"1.2.3\"\n}", nil},
		{"main.tf", `module "r" { source = "n/m/q" }`, []string{"r"}},
		{"main.tf", `module "new" { source = "n/m/p" }`, []string{"new"}},
		{"override.tf", `module "r" { version = "~> 1.2" }`, []string{"r"}},
		{"main.tofu", `module "r" { source = var.source }`, []string{"r"}},
		{"main.tf.json", `{"module":{"r":{"source":"n/m/p"},"new":{"source":"n/m/p"}}}`, []string{"new"}},
		{"main.tf.json", `{"module":`, []string{""}},
	} {
		w := newWorkspace(t)
		w.write("../../"+c.file, c.text)
		require.Equal(t, c.pending, dataDir{w.inv}.pending(records, nil), c.text)
	}
}
