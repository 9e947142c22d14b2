package gitguard

import (
	"crypto/rand"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// refuses requires ErrLocalChanges that names the file, and the file as it was.
func (r *rig) refuses(opts Options, src Source, name string) {
	r.t.Helper()
	before := r.files(r.dir)
	_, err := r.open(opts).Sync(r.t.Context(), src)
	require.ErrorIs(r.t, err, ErrLocalChanges)
	require.Contains(r.t, stderrOf(err), name+"\n")
	require.Equal(r.t, before, r.files(r.dir))
}

func (r *rig) syncWith(opts Options, src Source) string {
	r.t.Helper()
	commit, err := r.open(opts).Sync(r.t.Context(), src)
	require.NoError(r.t, err, "%s\n%s", stderrOf(err), r.logs.events())
	return commit
}

func (r *rig) link(target, path string) {
	r.t.Helper()
	require.NoError(r.t, os.RemoveAll(path))
	require.NoError(r.t, os.Symlink(target, path))
}

func TestASparseCheckoutKeepsAStateThatTheRemoteCommits(t *testing.T) {
	eachGit(t, func(_ *testing.T, r *rig) {
		sparse := Options{Sparse: []string{"app"}}
		r.commit(r.origin, "app/main.tf", "1", "other/main.tf", "1")
		r.syncWith(sparse, r.source())
		r.write(r.dir+"/app/terraform.tfstate", "mine")
		r.commit(r.origin, "app/terraform.tfstate", "theirs")
		r.refuses(sparse, r.source(), "app/terraform.tfstate")
		r.refuses(sparse, discarding(r.source()), "app/terraform.tfstate")
	})
}

func TestDiscardKeepsAStateBelowATrackedPath(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "real/main.tf", "1")
		r.link("real", r.origin+"/env")
		r.commit(r.origin)
		r.sync(r.source())
		require.NoError(t, os.Remove(r.dir+"/env"))
		r.write(r.dir+"/env/terraform.tfstate", "mine")
		r.refuses(Options{}, discarding(r.source()), "env/terraform.tfstate")
	})
}

func TestStagedWorkBelowADirectoryThatBecomesALinkIsKept(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "envs/main.tf", "1", "real/main.tf", "1")
		r.sync(r.source())
		r.link("real", r.origin+"/envs")
		r.commit(r.origin)
		for _, name := range []string{"envs/main.tf", "envs/new.tf"} {
			r.run(r.dir, "reset", "-q", "--hard")
			r.write(r.dir+"/"+name, "mine")
			r.run(r.dir, "add", name)
			r.refuses(Options{}, r.source(), name)
			require.Equal(t, "mine", r.run(r.dir, "show", ":"+name))
		}
	})
}

func TestAnEditAfterAStoppedSyncIsNotItsRemnant(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		long := strings.Repeat("a line\n", 1000)
		r.commit(r.origin, "emptied", "1", "gated", "1", "shortened", long)
		first := r.sync(r.source())
		r.commit(r.origin, "emptied", "2", "gated", "2", "shortened", long+"2")
		r.killDuringCheckout(r.source())
		_, err := r.open(Options{}).Clean(t.Context())
		require.NoError(t, err)
		r.run(r.dir, "reset", "-q", "--hard")
		r.commit(r.dir, "note", "mine")
		r.write(r.dir+"/emptied", "")
		r.write(r.dir+"/shortened", long[:1024])

		r.refuses(Options{}, r.source(), "emptied")
		r.sync(Source{URL: r.source().URL, Rev: first})
		require.Equal(t, map[string]string{"emptied": "", "gated": "1", "shortened": long[:1024]}, r.files(r.dir))
	})
}

func TestDroppingOldHistoryKeepsCommitsThatOnlyAReflogHolds(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	r.configure("[core]\ncompression=0\n")
	src := r.source()
	src.Depth = 1
	first := r.commit(r.origin, "a", "1")
	r.sync(src)
	local := r.run(r.dir, "commit-tree", "-m", "fetched from a colleague", "HEAD^{tree}")
	r.run(r.dir, "checkout", "-q", local)
	r.run(r.dir, "reset", "-q", "--hard", first)
	content := make([]byte, 6<<20)
	var dropped string
	for i := range 5 {
		_, _ = rand.Read(content)
		if commit := r.commit(r.origin, "big", string(content)); i == 0 {
			dropped = commit
		}
		r.sync(src)
	}
	_, err := r.try(r.dir, "cat-file", "-e", dropped)
	require.Error(t, err, "old history went")
	require.Equal(t, "1", r.run(r.dir, "show", local+":a"))
}

func TestADroppedSubmoduleLosesItsFilesAndNoOthers(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "main.tf", "1", "hidden.tf", "1")
		r.commit(r.origin, "top", "1")
		r.addSubmodule(r.origin, r.root+"/lib", "vpc")
		src := r.source()
		src.Submodules = true
		r.sync(src)
		r.write(r.dir+"/vpc/staged", "mine")
		r.run(r.dir+"/vpc", "add", "staged")
		require.NoError(t, os.Remove(r.dir+"/vpc/staged"))
		r.run(r.dir+"/vpc", "update-index", "--skip-worktree", "hidden.tf")
		r.write(r.dir+"/vpc/hidden.tf", "mine")
		r.write(r.dir+"/vpc/tfplan", "mine")
		r.run(r.origin, "rm", "-qf", "vpc")
		r.commit(r.origin, ".gitmodules", "")

		r.refuses(Options{}, src, "vpc/hidden.tf\nvpc/staged")
		r.sync(discarding(src))
		require.Equal(t, map[string]string{"top": "1", "vpc/tfplan": "mine"}, r.files(r.dir))
	})
}

func TestAnUnfinishedCherryPickIsKeptWithReftable(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1", "b", "1")
	r.configure("[init]\ndefaultRefFormat=reftable\n")
	first := r.sync(r.source())
	if r.run(r.dir, "config", "--default=files", "extensions.refstorage") != "reftable" {
		testkit.Unavailable(t, "this git has no reftable")
	}
	picked := r.commit(r.dir, "a", "mine")
	r.run(r.dir, "checkout", "-q", first)
	r.commit(r.dir, "a", "other")
	_, err := r.try(r.dir, "cherry-pick", picked)
	require.Error(t, err)
	r.run(r.dir, "checkout", "-q", first, "--", "a")
	r.commit(r.origin, "b", "2")
	require.ErrorIs(t, r.fails(r.source()), ErrLocalChanges)
	require.Equal(t, picked, r.run(r.dir, "rev-parse", "CHERRY_PICK_HEAD"))
}

func TestFetchKeepsTheAutostashOfARebase(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[core]\ncompression=0\n")
		r.commit(r.origin, "a", "1", "b", "1")
		r.sync(Source{URL: r.source().URL, Branch: "main"})
		r.commit(r.dir, "a", "mine")
		r.write(r.dir+"/b", "mine")
		r.commit(r.origin, "a", "2")
		_, err := r.try(r.dir, "pull", "--rebase", "--autostash")
		require.Error(t, err)
		r.commit(r.origin, "big", strings.Repeat("x", 20<<20))
		_, err = r.open(Options{}).Fetch(t.Context(), r.source())
		require.NoError(t, err)
		r.run(r.dir, "rebase", "--abort")
		require.Equal(t, "mine", r.read(r.dir+"/b"))
	})
}

func TestDiscardKeepsAFileThatWasTakenOutOfTheIndex(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1", "terraform.tfstate", "1")
		r.sync(r.source())
		r.write(r.dir+"/terraform.tfstate", "mine")
		r.run(r.dir, "rm", "-q", "--cached", "terraform.tfstate")
		r.refuses(Options{}, discarding(r.source()), "terraform.tfstate")
		r.commit(r.origin, "terraform.tfstate", "")
		r.sync(discarding(r.source()))
		require.Equal(t, "mine", r.read(r.dir+"/terraform.tfstate"))
	})
}

func TestASubmoduleWithUnfinishedWorkIsNotTurnedOff(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		r.sync(src)
		sub := r.dir + "/libs/x.lock"
		r.commit(sub, "a", "mine")
		r.run(r.dir, "add", sub)
		r.refuses(Options{}, r.source(), "libs/x.lock")
		r.run(r.dir, "reset", "-q")
		_, err := r.try(sub, "rebase", "--exec=false", "HEAD~1")
		require.Error(t, err)
		require.ErrorIs(t, r.fails(r.source()), ErrLocalChanges)
	})
}

// failingFilter makes git give up at the file "gated", as an outage of Git LFS does.
func (r *rig) failingFilter() Options {
	r.write(r.root+"/attributes", "gated filter=broken\n")
	return Options{Env: configEnv("core.attributesFile", r.root+"/attributes",
		"filter.broken.smudge", "false", "filter.broken.clean", "cat", "filter.broken.required", "true")}
}

func TestAFailedSyncDoesNotTrackAStateAgain(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "gated", "1", "terraform.tfstate", "1")
		r.sync(r.source())
		r.write(r.dir+"/terraform.tfstate", "mine")
		r.run(r.dir, "rm", "-q", "--cached", "terraform.tfstate")
		r.commit(r.origin, "gated", "2", "terraform.tfstate", "")
		_, err := r.open(r.failingFilter()).Sync(t.Context(), discarding(r.source()))
		require.Error(t, err)
		r.sync(discarding(r.source()))
		require.Equal(t, "mine", r.read(r.dir+"/terraform.tfstate"))
	})
}

func TestAStagedGitlinkKeepsItsFiles(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		r.sync(src)
		sub := r.dir + "/libs/x.lock"
		mine := r.commit(sub, "a", "mine")
		r.run(r.dir, "add", sub)
		r.commit(r.origin, "other", "1")
		r.sync(src)
		require.Equal(t, mine, r.run(sub, "rev-parse", "HEAD"))
	})
}

func TestAStashThatIsPoppedAfterAFailedCommandStays(t *testing.T) {
	for _, command := range words("stash pop stash@{0}", "restore --source=stash@{0} .") {
		t.Run(command[0], func(t *testing.T) {
			r := oneGit(t)
			r.commit(r.origin, "a", "1", "gated", "1")
			r.sync(r.source())
			r.write(r.dir+"/a", "mine")
			r.write(r.dir+"/gated", "mine")
			r.run(r.dir, "stash", "-q")
			_, err := r.open(r.failingFilter()).Git(t.Context(), command...)
			require.Error(t, err)
			r.run(r.dir, "reset", "-q", "--hard")
			r.run(r.dir, "stash", "pop", "-q")
			r.commit(r.origin, "a", "2")
			r.refuses(Options{}, r.source(), "a")
		})
	}
}

func TestWhatAFailedPopHasWrittenIsSetAside(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1", "gated", "1")
		r.sync(r.source())
		for _, name := range []string{"a", "added", "gated"} {
			r.write(r.dir+"/"+name, "mine")
		}
		r.run(r.dir, "add", "added")
		r.run(r.dir, "stash", "-q")
		r.write(r.dir+"/a", "newer")
		r.run(r.dir, "stash", "-q")
		_, err := r.open(r.failingFilter()).Git(t.Context(), "stash", "pop", "1", "-q")
		require.Error(t, err)
		r.run(r.dir, "stash", "clear")
		r.syncTo(r.source(), commit)
		require.Equal(t, []string{"mine", "mine"}, slices.Collect(maps.Values(r.files(r.dir+"/.git/procsafe.displaced"))))
	})
}

func TestWorkThatIsUncommittedAfterAFailedCommandStays(t *testing.T) {
	for _, command := range words("checkout -b fix/typo", "reset --hard fix", "merge origin/main") {
		t.Run(command[0], func(t *testing.T) {
			r := oneGit(t)
			r.commit(r.origin, "a", "1")
			r.sync(r.source())
			r.run(r.dir, "checkout", "-qb", "fix")
			r.commit(r.dir, "terraform.tfstate", "mine")
			require.NoError(t, os.Chtimes(r.dir+"/terraform.tfstate", time.Time{}, time.Now().Add(-time.Hour)))
			r.run(r.dir, "update-index", "--refresh")
			r.commit(r.origin, "a", "2")
			r.run(r.dir, "fetch", "-q")
			// Whatever git does, it seems to have given up on a file.
			warning := r.script(r.root+"/bin/git", `echo "warning: unable to unlink 'a'" >&2; `+r.git+` "$@" && test "$1" != reset`)
			_, _ = r.open(Options{Git: warning}).Git(t.Context(), command...)
			r.run(r.dir, "rm", "-q", "--cached", "terraform.tfstate")
			r.run(r.dir, "commit", "-qm", "untrack")
			r.sync(r.source())
			require.Equal(t, map[string]string{"a": "2", "terraform.tfstate": "mine"}, r.files(r.dir))
		})
	}
}

func TestAFailedCommandDoesNotUndoLaterStaging(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "gated", "1", "terraform.tfstate", "1")
		r.sync(r.source())
		r.commit(r.origin, "gated", "2")
		r.run(r.origin, "checkout", "-qb", "pr")
		r.commit(r.origin, "gated", "3")
		r.run(r.origin, "rm", "-q", "terraform.tfstate")
		r.commit(r.origin)
		r.run(r.dir, "fetch", "-q")
		_, err := r.open(r.failingFilter()).Git(t.Context(), "restore", "--source=origin/pr", "gated")
		require.Error(t, err)
		r.run(r.dir, "rm", "-q", "--cached", "terraform.tfstate")
		r.sync(r.source())
		require.Equal(t, map[string]string{"gated": "2", "terraform.tfstate": "1"}, r.files(r.dir))
		require.Equal(t, "gated", r.run(r.dir, "ls-files"))
	})
}

func TestEditsThatACommandHasRestoredStayThoughItWarned(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.sync(r.source())
	r.write(r.dir+"/a", "mine")
	r.run(r.dir, "stash", "-q")
	// Root can unlink anything, so the warning is played.
	warning := r.script(r.root+"/bin/git", `echo "warning: unable to unlink 'b': Permission denied" >&2; exec `+r.git+` "$@"`)
	_, err := r.open(Options{Git: warning}).Git(t.Context(), "stash", "pop")
	require.NoError(t, err)
	r.sync(r.source())
	require.Equal(t, map[string]string{"a": "mine"}, r.files(r.dir))
}

func TestWhatAJobWritesDuringAFailedCommandStays(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		r.commit(r.origin, "gated", "1", "terraform.tfstate", "1")
		r.sync(src)
		r.commit(r.origin, "gated", "2")
		r.run(r.dir, "fetch", "-q")
		opts := r.failingFilter()
		job := r.script(r.root+"/job", `for f in terraform.tfstate libs/x.lock/a; do printf mine >"$f"; done; exit 1`)
		opts.Env = configEnv("core.attributesFile", r.root+"/attributes",
			"filter.broken.smudge", job, "filter.broken.clean", "cat", "filter.broken.required", "true")
		_, err := r.open(opts).Git(t.Context(), "reset", "--hard", "origin/main")
		require.Error(t, err)
		r.sync(src)
		for _, name := range []string{"terraform.tfstate", "libs/x.lock/a"} {
			require.Equal(t, "mine", r.read(r.dir+"/"+name), name)
		}
	})
}
