package gitguard

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/procsafe/procsafe/internal/testkit"

	"github.com/stretchr/testify/require"
)

func paths(locks []Lock) (paths []string) {
	for _, lock := range locks {
		paths = append(paths, lock.Path)
	}
	return paths
}

func TestCleanKnowsEveryLeftoverAndNothingElse(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	leftovers := strings.Fields(`index.lock HEAD.lock ORIG_HEAD.lock AUTO_MERGE.lock MERGE_RR.lock next-index-12.lock
		refs/heads/a/b.lock refs/tags/v1.lock logs/HEAD.lock logs/refs/heads/a.lock packed-refs.lock packed-refs.new shallow.lock
		config.lock config.worktree.lock info/sparse-checkout.lock reftable/tables.list.lock reftable/0x01-0x02-ab.ref.lock
		gc.pid gc.pid.lock gc.log.lock objects/maintenance.lock objects/info/commit-graph.lock objects/info/alternates.lock
		objects/info/commit-graphs/commit-graph-chain.lock objects/pack/multi-pack-index.lock objects/pack/tmp_pack_a
		objects/pack/tmp_idx_a objects/pack/tmp_rev_a objects/pack/tmp_mtimes_a objects/pack/.tmp-1-pack-a.pack objects/ab/tmp_obj_a`)
	precious := strings.Fields(`HEAD config locked gc.log yarn.lock hooks/index.lock lfs/x.lock objects/pack/pack-a.keep
		objects/pack/.tmp-1-pack-a.keep refs/heads/gc.pid refs/heads/packed-refs.new refs/heads/tmp_pack_x refs/heads/objects/pack/tmp_pack_x
		logs/refs/heads/gc.pid refs/heads/modules/x/gc.pid FETCH_HEAD.lock/inside objects/zz/tmp_obj_a`)
	r.write(r.root+"/outside/HEAD", "")
	r.write(r.root+"/outside/index.lock", "")
	r.write(r.root+"/outside/tmp_obj_a", "")

	for _, c := range []struct{ open, git string }{{"work", "work/.git"}, {"bare", "bare"}} {
		var want, kept []string
		for _, inner := range []string{"", "worktrees/w", "modules/libs/x.lock", "modules/refs/modules/b/c", "worktrees/w/modules/s", "modules/refs"} {
			git := filepath.Join(r.root, c.git, inner)
			for _, name := range leftovers {
				want = append(want, filepath.Join(git, name))
			}
			for _, name := range precious {
				kept = append(kept, filepath.Join(git, name))
			}
		}
		for _, path := range append(kept, want...) {
			r.write(path, "")
		}
		git := filepath.Join(r.root, c.git)
		r.write(git+"/index~pid.lock", "pid 1\n")
		for _, link := range []string{"refs/link", "modules/link", "worktrees/link", "objects/cd", "refs/heads/link.lock"} {
			require.NoError(t, os.Symlink(r.root+"/outside", filepath.Join(git, link)))
			kept = append(kept, filepath.Join(git, link, "index.lock"), filepath.Join(git, link, "tmp_obj_a"))
		}
		for _, name := range []string{"yarn.lock", "index.lock", ".terraform.lock.hcl", "refs/x.lock"} {
			r.write(r.root+"/work/"+name, "")
			kept = append(kept, r.root+"/work/"+name)
		}
		r.write(r.root+"/work/sub/.git", "gitdir: "+r.root+"/outside")

		repo, before := r.openAt(filepath.Join(r.root, c.open), Options{Exclusive: true}), snapshot(t, r.root)
		locks, err := repo.Scan(t.Context())
		require.NoError(t, err)
		require.ElementsMatch(t, want, paths(locks))
		require.Equal(t, before, snapshot(t, r.root), "Scan changes nothing")

		report, err := repo.Clean(t.Context())
		require.NoError(t, err)
		require.Equal(t, Report{Removed: locks}, report)
		for _, path := range append(want, git+"/index~pid.lock") {
			require.NoFileExists(t, path)
		}
		for _, path := range kept {
			require.FileExists(t, path)
		}
	}
}

func TestCleanReachesTheCommonDirectoryFromInside(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		r.sync(src)
		r.run(r.dir, "worktree", "add", "-q", "--detach", r.root+"/linked")
		for dir, lock := range map[string]string{
			r.root + "/linked":     r.dir + "/.git/worktrees/linked/index.lock",
			r.dir + "/libs/x.lock": r.dir + "/.git/modules/libs/x.lock/index.lock",
		} {
			// Killed through the inner Repo, and healed through the outer one.
			require.NoError(t, os.RemoveAll(dir+"/gated"))
			v, _ := r.hold(r.runner(job{Dir: dir, Commands: words("commit --allow-empty -aem text")}), r.gateEditor)
			r.requireKept(blindfold(r.open(reckless)), lock, "lease")
			v.killAll()
			report, err := r.open(Options{}).Clean(t.Context())
			require.NoError(t, err)
			require.Equal(t, []string{lock}, paths(report.Removed), "%v", report.Kept)
		}
	})
}

func TestAGitfileThatLeadsToNoRepositoryIsNotFollowed(t *testing.T) {
	r := oneGit(t)
	r.write(r.root+"/victim/index.lock", "")
	before := snapshot(t, r.root+"/victim")
	r.write(r.dir+"/.git", "gitdir: ../victim\r\n")
	require.NoError(t, os.Mkdir(r.root+"/linking", 0o777))
	require.NoError(t, os.Symlink("../victim", r.root+"/linking/.git"))
	for _, dir := range []string{r.dir, r.root + "/linking"} {
		_, err := r.openAt(dir, reckless).Clean(t.Context())
		require.ErrorContains(t, err, "does not lead to a git directory")
	}
	require.Equal(t, before, snapshot(t, r.root+"/victim"))
}

func TestAnUnexplainedLockWaitsForAgeOrExclusive(t *testing.T) {
	r := oneGit(t)
	r.clone()
	lock := r.dir + "/.git/index.lock"
	r.write(lock, "")
	_, err := r.open(Options{}).Git(t.Context(), "checkout", "other")
	require.Regexp(t, "as unknown: .*Options.Exclusive.*Options.StaleAfter", err.Error())

	// A run that is killed later does not explain it.
	v, _ := r.hold(r.runner(job{Commands: words("update-ref refs/heads/x HEAD")}), r.gateRef("refs/heads/x"))
	v.killAll()
	report, err := r.open(Options{}).Clean(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{r.dir + "/.git/refs/heads/x.lock"}, paths(report.Removed))
	require.Equal(t, []string{lock}, paths(report.Kept))

	// Nor does that run, once it has been cleaned up, explain a later lock.
	r.write(lock, "")
	report, err = r.open(Options{}).Clean(t.Context())
	require.NoError(t, err)
	require.Empty(t, report.Removed)

	old := time.Now().Add(-16 * time.Minute)
	require.NoError(t, os.Chtimes(lock, old, old))
	_, err = r.open(Options{StaleAfter: -1}).Git(t.Context(), "checkout", "other")
	require.Error(t, err)
	_, err = r.open(Options{}).Git(t.Context(), "checkout", "other")
	require.NoError(t, err)
}

func TestRepositoriesThatShareALeaseKeepTheirOwnEvidence(t *testing.T) {
	r := oneGit(t)
	r.clone()
	opts := Options{LeasePath: r.root + "/leases/one"}
	at, err := r.open(opts).locate()
	require.NoError(t, err)
	r.write(at.lease, "")
	_, err = at.records().Begin(at.Common, "checkout", time.Time{})
	require.NoError(t, err)
	for _, dir := range []string{r.origin, r.dir} {
		r.write(dir+"/.git/index.lock", "")
		report, err := r.openAt(dir, opts).Clean(t.Context())
		require.NoError(t, err)
		require.Equal(t, dir == r.dir, len(report.Removed) == 1, dir)
	}
}

func TestNothingIsTouchedWithoutARepository(t *testing.T) {
	r := oneGit(t)
	repo := r.open(Options{})
	locks, err := repo.Scan(t.Context())
	require.NoError(t, err)
	require.Empty(t, locks)
	_, err = repo.Clean(t.Context())
	require.NoError(t, err)
	_, err = repo.Git(t.Context(), "status")
	require.EqualError(t, err, "git status: the directory does not exist")
	require.NoDirExists(t, r.dir)
}
