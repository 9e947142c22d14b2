package gitguard

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procsafe/procsafe/internal/testkit"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
)

func TestSyncRecoversFromItsFirstCheckout(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1", "dir/b", "1", "gated", "1", "z", "1")
		for _, src := range []Source{r.source(), forced(r.source())} {
			require.NoError(t, os.RemoveAll(r.dir))
			r.killDuringCheckout(src)
			_, err := r.try(r.dir, "checkout", "--force", commit)
			require.ErrorContains(t, err, "index.lock", "plain git")
			r.syncTo(src, commit)
		}
		require.Regexp(t, `msg="removed a stale lock" path=\S+/.git/index.lock reason="it appeared during a git checkout .* has no recorded end`, r.logs.String())
		require.NoFileExists(t, r.dir+"/.git/"+checkout.ProgressName)
	})
}

func TestSyncTellsItsOwnCheckoutFromEdits(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		big, odd := strings.Repeat("0123456789abcde\n", 1000), "c \"odd\"\n\\name"
		r.commit(r.origin, "a", "1", "big", "1", "becomes-dir", "1", "becomes-file/x", "1", "deleted", "1", "edited", "1",
			"exec", "1", "gated", "1", "untouched", "1", "z", "1", odd, "1", ".gitattributes", "crlf eol=crlf\n", "crlf", "1\n")
		r.sync(r.source())
		r.write(r.dir+"/untouched", "mine")
		r.write(r.dir+"/.terraform/x", "mine")
		require.NoError(t, os.Symlink("a", r.origin+"/b-link"))
		require.NoError(t, os.Chmod(r.origin+"/exec", 0o755))
		r.commit(r.origin, "a", "2", "added/file", "2", "big", big, "becomes-dir", "", "becomes-dir/x", "2", "becomes-file", "",
			"becomes-file", "2", "deleted", "", "edited", "2", "gated", "2", "z", "2", odd, "2", "crlf", "2\n")
		r.killDuringCheckout(r.source())
		require.Equal(t, "2", r.read(r.dir+"/a"))
		require.NoError(t, os.Truncate(r.dir+"/big", 8192)) // as a kill in mid-write leaves it
		r.write(r.dir+"/edited", "mine, after the crash")

		_, err := r.open(Options{}).Sync(t.Context(), r.source())
		require.ErrorIs(t, err, ErrLocalChanges)
		require.Equal(t, "edited\n", stderrOf(err))

		// The remote has moved on meanwhile, to a commit without the conflict.
		third := r.commit(r.origin, "edited", "1", "added/file", "", "a", "3")
		require.Equal(t, third, r.sync(r.source()))
		require.Equal(t, "M edited\n M untouched\n?? .terraform/", r.run(r.dir, "status", "--porcelain"))
		require.Equal(t, "mine, after the crash", r.read(r.dir+"/edited"))
	})
}

func TestSyncUndoesAKilledCheckoutAfterHEADHasMoved(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1", "gated", "1", "other", "0")
		r.commit(r.origin, "other", "1")
		r.sync(r.source())
		r.commit(r.origin, "a", "2", "added", "2", "gated", "2")
		r.killDuringCheckout(r.source())
		require.NoError(t, os.Truncate(r.dir+"/a", 0)) // as a kill in mid-write leaves it
		_, err := r.open(Options{}).Git(t.Context(), "checkout", "--detach", first)
		require.NoError(t, err, stderrOf(err))
		require.Empty(t, r.read(r.dir+"/a"), "git carries the damage along")
		require.NoError(t, os.Truncate(r.dir+"/other", 0)) // an edit that the checkout cannot explain

		require.Equal(t, first, r.sync(Source{URL: r.source().URL, Rev: first}))
		require.Equal(t, "M other", r.run(r.dir, "status", "--porcelain"))
	})
}

func TestSyncRecoversFromAKillBetweenTheIndexAndHEAD(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1", "b", "1")
		r.sync(r.source())
		r.commit(r.origin, "a", "2", "b", "", "c", "2")
		src := r.source()
		v, _ := r.hold(r.runner(job{Sync: &src}), r.gateRef("HEAD"))
		v.killAll()
		require.FileExists(t, r.dir+"/c")
		r.syncTo(Source{URL: src.URL, Rev: first}, first)
	})
}

func TestSyncLeavesAnOrphanedCheckoutAlone(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	commit, src := r.commit(r.origin, "a", "1", "gated", "1"), r.source()
	v, gate := r.hold(r.runner(job{Sync: &src}), r.gateSmudge)
	require.NoError(t, v.cmd.Process.Kill())
	<-v.done

	for _, src := range []Source{src, forced(src)} {
		_, err := impatient(r.open(Options{Exclusive: true})).Sync(t.Context(), src)
		require.Error(t, err)
		require.FileExists(t, r.dir+"/a")
		require.FileExists(t, r.dir+"/.git/index.lock")
	}
	gate.Open()
	v.awaitAll()
	r.syncTo(src, commit)
}

func (r *rig) objectPath(git, rev string) string {
	id := r.run(r.origin, "rev-parse", rev)
	path := filepath.Join(git, "objects", id[:2], id[2:])
	require.FileExists(r.t, path)
	return path
}

func TestSyncMendsDamageWithoutFetchingEverything(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		var ballast strings.Builder
		for range 4000 {
			ballast.WriteString(rand.Text())
		}
		r.commit(r.origin, "ballast", ballast.String(), "old", "old")
		first := r.commit(r.origin, "a", "1", "dir/b", "1", "old", "")
		r.sync(r.source())
		second := r.commit(r.origin, "a", "2", "dir/b", "2")
		r.sync(r.source())
		pristine, git, sent := r.root+"/pristine", r.dir+"/.git", r.root+"/sent"
		require.NoError(t, os.Rename(r.dir, pristine))
		r.configure("[uploadpack]\npackObjectsHook=" + r.script(r.root+"/count", `"$@" | tee -a `+sent) + "\n")

		empty := func(path string) func() { return func() { r.write(filepath.Join(git, path), "") } }
		emptyObject := func(rev string) func() { return func() { r.write(r.objectPath(git, rev), "") } }
		for name, damage := range map[string]func(){
			"empty index":        empty("index"),
			"empty HEAD":         empty("HEAD"),
			"empty config":       empty("config"),
			"empty tracking ref": empty("refs/remotes/origin/main"),
			"empty target ref":   empty(checkout.TargetRef),
			"empty commit":       emptyObject(second),
			"empty tree":         emptyObject(second + ":dir"),
			"empty blob":         emptyObject(second + ":a"),
			"empty old blob":     emptyObject(first + "^:old"),
			"cut index":          func() { r.write(git+"/index", r.read(git + "/index")[:70]) },
			"cut tree":           func() { p := r.objectPath(git, second+"^{tree}"); r.write(p, r.read(p)[:20]) },
			"ref to nothing":     func() { r.write(git+"/refs/heads/x", strings.Repeat("1", 40)+"\n") },
			"ref of zero bytes":  func() { r.write(git+"/refs/remotes/origin/main", strings.Repeat("\x00", 41)) },
			"no HEAD":            func() { require.NoError(t, os.Remove(git+"/HEAD")) },
			"half-made work tree": func() {
				r.write(git+"/worktrees/w/HEAD", strings.Repeat("0", 40)+"\n")
				r.write(git+"/worktrees/w/locked", "initializing")
				r.write(git+"/worktrees/w/gitdir", r.root+"/w/.git\n")
				r.write(git+"/worktrees/w/commondir", "../..\n")
			},
		} {
			for _, src := range []Source{r.source(), forced(r.source())} {
				t.Log(name, src.Force)
				require.NoError(t, os.RemoveAll(r.dir))
				require.NoError(t, os.CopyFS(r.dir, os.DirFS(pristine)))
				r.write(sent, "")
				damage()
				r.syncTo(src, second)
				require.Less(t, len(r.read(sent)), 5000, name)
				require.NoFileExists(t, git+"/"+checkout.ProgressName)
			}
		}
	})
}

func TestSyncEndsARebaseOnlyWithForce(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1")
		r.sync(r.source())
		r.commit(r.dir, "a", "mine")
		commit := r.commit(r.origin, "a", "theirs")
		r.run(r.dir, "fetch", "-q")
		_, err := r.try(r.dir, "rebase", "origin/main")
		require.Error(t, err)

		_, err = r.open(Options{}).Sync(t.Context(), r.source())
		require.ErrorContains(t, err, "a rebase is in progress")
		require.Contains(t, r.read(r.dir+"/a"), "mine")
		r.syncTo(forced(r.source()), commit)
		require.NoDirExists(t, r.dir+"/.git/rebase-merge")
	})
}

func TestSyncKeepsAWorkTreeThatItsUserHasLocked(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.sync(r.source())
	r.run(r.dir, "worktree", "add", "-q", "--detach", "--lock", r.root+"/w")
	r.write(r.dir+"/.git/worktrees/w/HEAD", "")
	_, _ = r.open(Options{}).Sync(t.Context(), forced(r.source()))
	require.FileExists(t, r.dir+"/.git/worktrees/w/locked")
}

// withSubmodules makes origin, with libs/x.lock, which has inner.
func (r *rig) withSubmodules() (Source, string) {
	r.commit(r.root+"/inner", "i", "1")
	r.commit(r.root+"/lib", "a", "1", "gated", "1", "z", "1")
	r.addSubmodule(r.root+"/lib", r.root+"/inner", "inner")
	r.commit(r.origin, "top", "1")
	src := r.source()
	src.Submodules = true
	return src, r.addSubmodule(r.origin, r.root+"/lib", "libs/x.lock")
}

func TestSyncRecoversSubmodules(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, commit := r.withSubmodules()
		sub, module := r.dir+"/libs/x.lock", r.dir+"/.git/modules/libs/x.lock"
		r.killDuringCheckout(src)
		require.FileExists(t, module+"/index.lock")
		r.syncTo(src, commit)

		r.commit(r.root+"/lib", "a", "2", "gated", "2", "z", "2")
		r.run(r.origin+"/libs/x.lock", "pull", "-q")
		commit = r.commit(r.origin)
		r.write(sub+"/untracked", "mine")
		r.killDuringCheckout(src)
		require.Equal(t, commit, r.sync(src))
		require.Equal(t, "?? untracked", r.run(sub, "status", "--porcelain"))
		r.syncTo(forced(src), commit)

		remove := func(paths ...string) {
			for _, path := range paths {
				require.NoError(t, os.RemoveAll(path))
			}
		}
		for name, damage := range map[string]func(){
			"half a clone": func() { remove(sub, module); r.run(r.root, "init", "-q", "--separate-git-dir", module, sub) },
			"half a clone, tried again": func() {
				remove(sub, module)
				r.run(r.root, "init", "-q", "--separate-git-dir", module, sub)
				r.run(sub, "read-tree", "--empty")
			},
			"half an init":      func() { remove(sub, module); r.write(module+"/config", "") },
			"never checked out": func() { remove(sub, module+"/index"); r.write(sub+"/.git", "gitdir: "+module) },
			"empty gitfile":     func() { r.write(sub+"/.git", "") },
			"empty index":       func() { r.write(module+"/index", "") },
		} {
			t.Log(name)
			damage()
			r.syncTo(src, commit)
		}

		// The parent's checkout has to move a gitlink whose submodule is broken.
		for i, damage := range []func(){func() { r.write(sub+"/.git", "") }, func() { remove(sub, module); r.write(sub+"/.git", "gitdir: "+module) }} {
			for _, src := range []Source{src, forced(src)} {
				t.Log(i, src.Force)
				r.commit(r.root+"/lib", "a", rand.Text())
				r.run(r.origin+"/libs/x.lock", "pull", "-q")
				damage()
				r.syncTo(src, r.commit(r.origin))
			}
		}
	})
}

func TestSyncDoesNotFollowASubmoduleElsewhere(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	src, commit := r.withSubmodules()
	src.Force, src.Depth = true, 1
	r.syncTo(src, commit)
	victim := r.root + "/victim"
	r.commit(victim, "v", "1")
	r.write(victim+"/.git/index.lock", "")
	before := snapshot(t, victim)

	r.write(r.dir+"/libs/x.lock/.git", "gitdir: "+victim+"/.git\n")
	r.syncTo(src, commit)

	r.commit(r.origin, ".gitmodules", "[submodule \"../../../victim\"]\npath = libs/x.lock\nurl = ../lib\n")
	_, err := r.open(Options{Exclusive: true}).Sync(t.Context(), src)
	require.ErrorContains(t, err, "leads elsewhere")
	require.Equal(t, before, snapshot(t, victim))
}

func TestSyncRecoversInASparseCheckout(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1", "gated", "1", "out/x", "1")
		r.sync(r.source())
		r.run(r.dir, "sparse-checkout", "set", "in")
		commit := r.commit(r.origin, "a", "2", "gated", "2", "out/x", "2")
		r.killDuringCheckout(r.source())
		r.syncTo(r.source(), commit)
		require.NoDirExists(t, r.dir+"/out")
	})
}

func TestAnOrphanedFetchDoesNotChooseTheCommit(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.sync(r.source())
	want := r.commit(r.origin, "a", "2")
	r.run(r.origin, "branch", "wanted")
	r.commit(r.origin, "a", "3")
	src := r.source()
	orphan, gate := r.hold(r.runner(job{Sync: &src}), r.gatePack)
	require.NoError(t, orphan.cmd.Process.Kill())
	<-orphan.done

	// As the orphan would, between this Sync's fetch and its look at the result.
	late := r.script(r.root+"/late", `G=`+r.git+`; $G "$@" && if [ "$1" = fetch ]; then $G update-ref `+checkout.TargetRef+` HEAD; fi`)
	commit, err := r.open(Options{Git: late}).Sync(t.Context(), Source{URL: src.URL, Rev: "wanted"})
	require.NoError(t, err, stderrOf(err))
	require.Equal(t, want, commit)
	gate.Open()
	orphan.awaitAll()
}

func TestARepairWaitsOnlyForALockOnWhatItTouches(t *testing.T) {
	r := oneGit(t)
	commit := r.commit(r.origin, "a", "1")
	r.sync(r.source())
	for _, name := range []string{"index", "index.lock", "objects/maintenance.lock"} {
		r.write(r.dir+"/.git/"+name, "")
	}
	_, err := r.open(Options{}).Sync(t.Context(), r.source())
	require.ErrorContains(t, err, `index.lock" as unknown`)
	require.FileExists(t, r.dir+"/.git/index")

	require.NoError(t, os.Remove(r.dir+"/.git/index.lock"))
	r.syncTo(r.source(), commit)
}

func TestSyncRecoversAHalfFetchedSubmoduleAndKeepsItsCommits(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		r.sync(src)
		sub := r.dir + "/libs/x.lock"
		local := r.commit(sub, "mine", "1")
		next := r.commit(r.root+"/lib", "a", "2")
		r.run(r.origin+"/libs/x.lock", "pull", "-q")
		commit := r.commit(r.origin)

		v, _ := r.hold(r.runner(job{Sync: &src}), r.gateRefIn("x.lock", "refs/remotes/origin/main"))
		v.killAll()
		// As if the kill had come sooner: git stores the commit before its tree.
		id := r.run(sub, "rev-parse", next+"^{tree}")
		require.NoError(t, os.Remove(filepath.Join(r.dir, ".git/modules/libs/x.lock/objects", id[:2], id[2:])))

		r.syncTo(src, commit)
		require.NotContains(t, r.logs.String(), "fetching everything")
		require.Equal(t, local, r.run(sub, "rev-parse", checkout.SavedRefs+local))
	})
}

func TestSyncCompletesACloneThatHasNoRefStore(t *testing.T) {
	r := oneGit(t)
	commit := r.commit(r.origin, "a", "1")
	if _, err := r.try(r.root, "init", "-q", "--ref-format=reftable", r.dir); err != nil {
		t.Skip("this git has no reftable")
	}
	r.run(r.dir, "remote", "add", "origin", r.source().URL)
	require.NoError(t, os.RemoveAll(r.dir+"/.git/reftable"))
	require.NoError(t, os.Remove(r.dir+"/.git/refs/heads"))
	r.syncTo(r.source(), commit)
}
