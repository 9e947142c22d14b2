package gitguard

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestDiscardResetsTrackedFilesAndKeepsTheRest(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "edited", "1", "deleted", "1", "hidden", "1", "skipped", "1", "dropped", "1", ".gitignore", "*.tfstate\n")
		r.sync(r.source())
		r.run(r.dir, "update-index", "--assume-unchanged", "hidden")
		r.run(r.dir, "update-index", "--skip-worktree", "skipped")
		for _, name := range []string{"edited", "hidden", "skipped", "dropped", "plan", "a.tfstate", ".terraform/x", "taken", "dir/in"} {
			r.write(r.dir+"/"+name, "mine")
		}
		require.NoError(t, os.Remove(r.dir+"/deleted"))
		commit := r.commit(r.origin, "dropped", "", "taken", "theirs", "dir", "a file")
		require.Equal(t, commit, r.sync(discarding(r.source())))
		want := r.files(r.origin)
		maps.Copy(want, map[string]string{"plan": "mine", "a.tfstate": "mine", ".terraform/x": "mine"})
		require.Equal(t, want, r.files(r.dir))
		displaced, _ := filepath.Glob(r.dir + "/.git/procsafe.displaced/*")
		require.Equal(t, map[string]string{"taken": "mine", "dir/in": "mine"}, r.files(displaced[0]))

		r.commit(r.origin, ".gitignore", "", "a.tfstate", "theirs")
		require.ErrorIs(t, r.fails(discarding(r.source())), ErrLocalChanges)
		require.Equal(t, "mine", r.read(r.dir+"/a.tfstate"))
	})
}

// pullRequest makes a fork whose branch pr left main 30 commits ago.
func (r *rig) pullRequest() (src Source, base, head string) {
	r.commit(r.origin, "shared", "a\nb\nc\n", "list", "1\n", ".gitattributes", "list merge=union\n")
	r.run(r.root, "clone", "-q", r.origin, "fork")
	r.run(r.root+"/fork", "checkout", "-qb", "pr")
	head = r.commit(r.root+"/fork", "new", "pr", "shared", "a\nb\nC\n", "list", "1\npr\n")
	for i := range 30 {
		base = r.commit(r.origin, "shared", fmt.Sprint(i, "\nb\nc\n"), "list", "1\nmain\n")
	}
	r.run(r.origin, "fetch", "-q", r.root+"/fork", "pr:refs/pull/1/head")
	src = r.source()
	src.Merge = "refs/pull/1/head"
	return src, base, head
}

func TestAMergeIsTheSameAtAnyDepthAndFromAFork(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, base, head := r.pullRequest()
		r.write(r.root+"/gitconfig", "[user]\nuseConfigOnly=true\n[commit]\ngpgSign=true\n[merge]\nff=only\n")
		var first string
		for i, change := range []func(){
			func() {}, func() { src.Depth = 1 }, func() { src.Merge, src.MergeURL = "pr", "file://"+r.root+"/fork" },
			func() { src.Rev, src.Merge, src.Branch = base, head, "work" }, func() { src.Merge = head[:9] },
		} {
			change()
			r.dir = fmt.Sprint(r.root, "/work", i)
			if commit := r.sync(src); i == 0 {
				first = commit
			}
			r.syncTo(src, first)
			require.Equal(t, base+" "+head, r.run(r.dir, "log", "-1", "--format=%P"))
			require.Equal(t, "29\nb\nC\n", r.read(r.dir+"/shared"))
			require.Equal(t, "1\nmain\npr\n", r.read(r.dir+"/list"))
			require.Empty(t, r.run(r.dir, "for-each-ref", checkout.SavedRefs))
		}
		src.Merge = base // nothing to merge
		r.sync(src)
		require.Equal(t, base+" "+base, r.run(r.dir, "log", "-1", "--format=%P"))
	})
}

func TestAConflictLeavesNothingBehind(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _, _ := r.pullRequest()
		merged := r.sync(src)
		base := r.commit(r.origin, "new", "main")
		for _, src := range []Source{src, forced(src), discarding(src)} {
			err := r.fails(src)
			require.ErrorIs(t, err, ErrConflict)
			require.Equal(t, "new\n", stderrOf(err))
			require.NoError(t, r.check(r.dir, merged))
			require.NoFileExists(t, r.dir+"/.git/MERGE_HEAD")
		}
		r.syncTo(r.source(), base)
		src.Merge = "absent"
		require.ErrorIs(t, r.fails(src), ErrNoRevision)
		require.NotRegexp(t, "retrying|repair|rebuilt", r.logs.String())
	})
}

func TestBranchMovesAndKeepsLocalCommits(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src := r.source()
		src.Depth = 1
		for i, branch := range []string{"a", "b", "a", "a/b", "a", "a"} {
			src.Branch = branch
			r.syncTo(src, r.commit(r.origin, "f", fmt.Sprint(i)))
			require.Equal(t, "refs/heads/"+branch, r.run(r.dir, "symbolic-ref", "HEAD"))
		}
		require.Empty(t, r.run(r.dir, "for-each-ref", checkout.SavedRefs))
		local := r.commit(r.dir, "mine", "1")
		r.syncTo(discarding(src), r.commit(r.origin, "f", "last"))
		require.Equal(t, local, r.run(r.dir, "rev-parse", checkout.SavedRefs+local))
	})
}

func TestTagsFollowTheRemoteOnlyWhenAllowed(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1")
		r.run(r.origin, "tag", "off-main", r.run(r.origin, "commit-tree", "-m", "x", "HEAD^{tree}"))
		r.run(r.origin, "tag", "moved")
		r.run(r.origin, "tag", "gone")
		src := r.source()
		src.Tags = true
		r.sync(src)
		r.commit(r.origin, "a", "2")
		r.run(r.origin, "tag", "-f", "moved")
		r.run(r.origin, "tag", "-d", "gone")
		r.run(r.origin, "tag", "-am", "x", "gone/below")
		r.run(r.origin, "tag", "new")
		r.sync(src)
		require.Equal(t, "gone\nmoved\nnew\noff-main", r.run(r.dir, "tag"))
		require.Equal(t, first, r.run(r.dir, "rev-parse", "moved"))
		r.sync(discarding(src))
		require.Equal(t, r.run(r.origin, "show-ref", "--tags"), r.run(r.dir, "show-ref", "--tags"))
	})
}

func TestSparseWidensNarrowsAndEnds(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[uploadpack]\nallowFilter=true\n")
		r.commit(r.origin, "top", "1", "a/f", "2", "a/x/f", "3", "a/y/f", "4", "b[1]/f", "5", ".gitignore", "*.tfstate\n")
		step := func(src Source, sparse []string, want ...string) {
			t.Helper()
			_, err := r.open(Options{Sparse: sparse}).Sync(t.Context(), src)
			require.NoError(t, err, stderrOf(err))
			require.ElementsMatch(t, append(want, "top", ".gitignore"), slices.Collect(maps.Keys(r.files(r.dir))))
			require.Empty(t, r.run(r.dir, "status", "--porcelain"))
		}
		step(r.source(), []string{"a/x/"}, "a/f", "a/x/f")
		require.Contains(t, r.run(r.dir, "rev-list", "--objects", "--missing=print", "HEAD"), "?"+r.run(r.origin, "rev-parse", "HEAD:a/y/f"))
		step(r.source(), []string{"a", "a/x", "b[1]"}, "a/f", "a/x/f", "a/y/f", "b[1]/f")
		r.write(r.dir+"/a/y/s.tfstate", "mine")
		step(discarding(r.source()), []string{"b[1]"}, "b[1]/f", "a/y/s.tfstate")
		step(r.source(), nil, "a/f", "a/x/f", "a/y/f", "b[1]/f", "a/y/s.tfstate")
		step(forced(r.source()), []string{})

		for _, job := range words("sparse-checkout set --no-cone /a/y/f", "sparse-checkout disable", "sparse-checkout set --sparse-index a/y") {
			r.run(r.dir, job...)
			step(forced(r.source()), []string{"a/x"}, "a/f", "a/x/f")
			r.run(r.dir, job...)
			step(forced(r.source()), nil, "a/f", "a/x/f", "a/y/f", "b[1]/f")
		}
		require.NotContains(t, r.logs.String(), "rebuilt")
	})
}

func TestBadInputChangesNothing(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	url := r.source().URL
	for want, src := range map[string]Source{
		"Source.Branch": {URL: url, Branch: "-f"}, "Source.Branch is": {URL: url, Branch: "a//b"}, "Source.Merge is": {URL: url, Merge: "a:b"},
		"without Source.Merge": {URL: url, MergeURL: url}, "dash": {URL: url, Merge: "x", MergeURL: "--upload-pack=x"},
	} {
		require.ErrorContains(t, r.fails(src), want)
	}
	for _, dir := range []string{"../x", "/etc", "", "a/../..", "a/.git", "a\nb"} {
		_, err := r.open(Options{Sparse: []string{dir}}).Sync(t.Context(), r.source())
		require.ErrorContains(t, err, "Options.Sparse[0]", dir)
	}
	require.NoDirExists(t, r.dir)
}

func TestAPresentCommitNeedsNoNetwork(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, first := r.withSubmodules()
		out, err := r.open(Options{}).Git(t.Context(), "ls-remote", src.URL, "main")
		require.NoError(t, err)
		require.Contains(t, out, first)
		require.NoDirExists(t, r.dir)

		r.syncTo(src, r.commit(r.origin, "top", "2"))
		for _, name := range []string{"origin", "lib", "inner"} {
			require.NoError(t, os.RemoveAll(r.root+"/"+name))
		}
		src.Rev = first
		r.syncTo(src, first)
	})
}

func TestDepthBoundsTheDisk(t *testing.T) {
	testkit.SkipInSample(t)
	r := oneGit(t)
	src := r.source()
	src.Depth, src.Branch = 1, "work"
	r.configure("[core]\ncompression=0\n")
	content := make([]byte, 1<<20)
	for i := range 100 {
		_, _ = rand.Read(content)
		r.commit(r.origin, "big", string(content), "kept", "1")
		r.sync(src)
		if i == 0 {
			r.write(r.dir+"/kept", "mine")
			r.run(r.dir, "stash")
		}
		require.Less(t, r.kilobytes(r.dir+"/.git"), 40_000, i)
	}
	require.Equal(t, "mine", r.run(r.dir, "show", "stash@{0}:kept"))
}

func TestMaintenanceNeverFailsASyncAndThenRests(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[fetch]\nunpackLimit=1\n[gc]\nautoPackLimit=1\n")
		r.commit(r.origin, "a", "1")
		r.sync(r.source())
		// A git whose maintenance outlasts the call.
		gate, count := testkit.TempGate(t), r.root+"/count"
		git := r.script(r.root+"/slow", `if [ "$1" = maintenance ]; then printf x >>`+count+`; `+gate.Script()+`; fi; exec `+r.git+` "$@"`)
		repo := r.open(Options{Git: git, Env: configEnv("maintenance.auto", "true"), Exec: execx.Options{Signal: os.Kill}})
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_ = gate.Await(ctx)
			cancel()
		}()
		for _, ctx := range []context.Context{ctx, t.Context()} {
			want := r.commit(r.origin, "a", rand.Text())
			commit, err := repo.Sync(ctx, r.source())
			require.NoError(t, err)
			require.Equal(t, want, commit)
		}
		require.Equal(t, "x", r.read(count))
	})
}

func TestMirrorsSpareTheNetworkAndAreNeverNeeded(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		r.commit(r.root+"/lib", "ballast", r.ballast())
		r.run(r.origin+"/libs/x.lock", "pull", "-q")
		r.commitBallast()
		r.run(r.root, "clone", "-q", r.origin, "fork")
		r.commit(r.root+"/fork", "pr", "1")
		sent, mirrors := r.root+"/sent", r.root+"/mirrors"
		r.configure("[uploadpack]\npackObjectsHook=" + r.script(r.root+"/count", `case $PWD in *mirrors*) exec "$@";; esac; "$@" | tee -a `+sent) + "\n")
		downloaded := func(dir string, src Source) int {
			t.Helper()
			r.write(sent, "")
			commit, err := r.openAt(r.root+"/"+dir, Options{Mirrors: mirrors}).Sync(t.Context(), src)
			require.NoError(t, err, stderrOf(err))
			require.NoError(t, r.check(r.root+"/"+dir, commit))
			return len(r.read(sent))
		}
		cold := downloaded("one", src)
		require.Greater(t, cold, 2*packSize)
		r.commit(r.origin, "top", "2")
		require.Less(t, downloaded("two", src), 5000)
		fork := src
		fork.Merge, fork.MergeURL = "main", "file://"+r.root+"/fork"
		require.Less(t, downloaded("three", fork), 5000)
		require.NotContains(t, r.logs.String(), "WARN")

		for i, damage := range damages {
			packs, _ := filepath.Glob(mirrors + "/*/objects/pack/*")
			require.NotEmpty(t, packs)
			for _, pack := range packs {
				damage.apply(r, pack)
			}
			downloaded(fmt.Sprint("after", i), src)
			require.Less(t, downloaded(fmt.Sprint("healed", i), src), 5000, damage.name)
		}
		removed, err := PruneMirrors(t.Context(), mirrors, PruneOptions{MaxSize: 1})
		require.NoError(t, err)
		require.Len(t, removed, 3)
		require.NoError(t, r.check(r.root+"/two", r.run(r.origin, "rev-parse", "HEAD")))
	})
}
