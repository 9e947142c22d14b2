package gitguard

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestASyncedRepositoryServesLikeAClone(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1")
		r.run(r.origin, "tag", "-am", "v1", "v1")
		second := r.commit(r.origin, "a", "2")
		r.syncTo(Source{URL: r.source().URL, Rev: "v1", Depth: 1}, first)
		require.Equal(t, "v1", r.run(r.dir, "describe"))

		r.run(r.origin, "tag", "-am", "v2", "v2")
		third := r.commit(r.origin, "a", "3")
		r.syncTo(r.source(), third)
		require.Regexp(t, "^v2-1-g", r.run(r.dir, "describe"))
		require.Equal(t, third, r.run(r.dir, "rev-parse", "origin/main"))
		require.Equal(t, r.source().URL, r.run(r.dir, "remote", "get-url", "origin"))

		r.run(r.origin, "branch", "other", second)
		r.run(r.dir, "fetch", "-q")
		require.Equal(t, second, r.run(r.dir, "rev-parse", "origin/other"))
	})
}

func TestSyncFollowsTagsThatChange(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1")
		r.run(r.origin, "tag", "t")
		src := Source{URL: r.source().URL, Rev: "t"}
		r.syncTo(src, first)

		second := r.commit(r.origin, "a", "2")
		r.run(r.origin, "tag", "-f", "t")
		r.syncTo(src, second)
		require.Equal(t, first, r.run(r.dir, "rev-parse", "t"), "it may be the user's own")
		r.syncTo(forced(src), second)
		require.Equal(t, second, r.run(r.dir, "rev-parse", "t"))

		r.run(r.origin, "tag", "-d", "t")
		third := r.commit(r.origin, "a", "3")
		r.run(r.origin, "tag", "t/u")
		src.Rev = "t/u"
		for _, src := range []Source{r.source(), src, forced(src)} {
			r.syncTo(src, third)
		}
	})
}

func TestSyncCompletesTheCheckoutOfAKilledClone(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1", "b", "1", "gated", "1", "z", "1")
		v, _ := r.hold(r.command(r.root, "clone", r.source().URL, r.dir), r.gateSmudge)
		v.killAll()
		r.write(r.dir+"/a", "") // made, and not yet written
		r.write(r.dir+"/b", "mine")
		got, err := r.open(Options{Exclusive: true}).Sync(t.Context(), r.source())
		require.NoError(t, err)
		require.Equal(t, commit, got)
		require.Equal(t, "M b", r.run(r.dir, "status", "--porcelain"))
	})
}

func TestSyncRecoversWhenGitAloneIsKilled(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1", "gated", "1")
		src := r.source()
		r.sync(src)
		commit := r.commit(r.origin, "a", "2", "gated", "2")
		v, _ := r.hold(r.runner(job{Sync: &src}), r.gateSmudge)
		for _, member := range v.members() {
			if argv, _ := proctable.Argv(member.PID); len(argv) > 1 && argv[1] == "checkout" {
				require.True(t, signal(member, syscall.SIGKILL))
			}
		}
		v.awaitAll()
		require.Error(t, v.err)
		require.NoFileExists(t, r.dir+"/.git/index.lock")
		r.syncTo(src, commit)
	})
}

func TestSyncRebuildsAnEmptyPackIndex(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		r.sync(r.source())
		local := r.commit(r.dir, "a", "mine")
		r.run(r.dir, "branch", "mine")
		r.run(r.dir, "repack", "-adq")
		indexes, err := filepath.Glob(r.dir + "/.git/objects/pack/*.idx")
		require.NoError(t, err)
		r.write(indexes[0], "")

		r.syncTo(r.source(), commit)
		require.Equal(t, local, r.run(r.dir, "rev-parse", "mine"))
		require.NotContains(t, r.logs.String(), "fetching")
	})
}

func TestSyncMendsTheHEADOfAnotherWorkTree(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		r.sync(r.source())
		for name, option := range map[string]string{"plain": "-q", "locked": "--lock"} {
			linked := r.root + "/" + name
			r.run(r.dir, "worktree", "add", "--detach", option, linked)
			r.write(linked+"/staged", "mine")
			r.run(linked, "add", "staged")
			r.write(r.dir+"/.git/worktrees/"+name+"/HEAD", "")
			r.syncTo(r.source(), commit)
			require.Equal(t, "A  staged", r.run(linked, "status", "--porcelain"))
		}
		require.FileExists(t, r.dir+"/.git/worktrees/locked/locked")
	})
}

func TestALostCommitDoesNotTurnItsFilesIntoEdits(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		for depth := range 2 {
			r.origin, r.dir = t.TempDir(), r.dir+"-next"
			src := r.source()
			src.Depth = depth
			r.commit(r.origin, "a", "1", "edited", "1")
			r.sync(src)
			lost := r.commit(r.origin, "a", "2", "short-lived", "2")
			r.sync(src)
			r.write(r.objectPath(r.dir+"/.git", lost), "")
			r.write(r.dir+"/edited", "mine")

			// The repair is cut off after HEAD has been given a stand-in.
			_, err := r.open(Options{}).Sync(t.Context(), Source{URL: src.URL, Rev: "absent"})
			require.Error(t, err)
			require.Equal(t, r.commit(r.origin, "a", "3", "short-lived", ""), r.sync(src))
			require.Equal(t, "M edited", r.run(r.dir, "status", "--porcelain"))
			r.run(r.dir, "fsck")
		}
	})
}
