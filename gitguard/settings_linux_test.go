package gitguard

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/testkit"
)

// The repositories here have been set up by a person, or used by plain git between two Syncs.

func TestPruningSparesAPersonsTagsAndNotes(t *testing.T) {
	for name, fetch := range map[string]func(r *rig){
		"Sync": func(r *rig) { r.sync(Source{URL: r.source().URL, Rev: "feat/x"}) },
		"Git": func(r *rig) {
			_, err := r.open(Options{}).Git(r.t.Context(), "fetch", "origin")
			require.NoError(r.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachGit(t, func(t *testing.T, r *rig) {
				commit := r.commit(r.origin, "a", "1")
				r.run(r.origin, "branch", "feat")
				r.run(r.root, "clone", "-q", r.source().URL, r.dir)
				r.run(r.dir, "config", "--add", "remote.origin.fetch", "+refs/tags/*:refs/tags/*")
				r.run(r.dir, "config", "--add", "remote.origin.fetch", "+refs/notes/*:refs/notes/*")
				r.run(r.dir, "tag", "mine")
				r.run(r.dir, "notes", "add", "-m", "note")
				r.run(r.origin, "branch", "-m", "feat", "feat/x")
				fetch(r)
				require.Equal(t, commit, r.run(r.dir, "rev-parse", "origin/feat/x"))
				require.Equal(t, "mine", r.run(r.dir, "tag"))
				require.Equal(t, "note", r.run(r.dir, "notes", "show"))
			})
		})
	}
}

func TestACommitThatIsMadeDuringASyncIsSaved(t *testing.T) {
	testkit.Slow(t)
	for _, changed := range []string{"origin", "lib"} {
		t.Run(changed, func(t *testing.T) {
			r := oneGit(t)
			r.commit(r.root+"/lib", "a", "1")
			r.commit(r.origin, "top", "1")
			r.addSubmodule(r.origin, r.root+"/lib", "lib")
			src := Source{URL: r.source().URL, Rev: "main", Branch: "main", Submodules: true}
			if changed == "origin" {
				r.sync(src)
				r.commit(r.origin, "new", "1")
			}
			gate := testkit.TempGate(t)
			hook := r.script(r.root+"/hook", `case $PWD in */`+changed+`/.git) `+gate.Script()+`;; esac; exec "$@"`)
			r.configure("[uploadpack]\npackObjectsHook=" + hook + "\n")
			done := make(chan error)
			go func() {
				_, err := r.open(Options{}).Sync(t.Context(), src)
				done <- err
			}()
			require.NoError(t, gate.Await(t.Context()))
			r.write(r.dir+"/top", "mine")
			r.run(r.dir, "commit", "-qm", "mine", "top")
			mine := r.run(r.dir, "rev-parse", "HEAD")
			gate.Open()
			require.NoError(t, <-done)

			require.Equal(t, r.sync(src), r.run(r.dir, "rev-parse", "HEAD"))
			require.Contains(t, r.run(r.dir, "for-each-ref", "--contains", mine), "refs/procsafe/saved/")
		})
	}
}

func TestDiscardKeepsAPersonsTagAndWhatOnlyATagHolds(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "a", "1")
	r.commit(r.origin, "a", "2")
	src := discarding(r.source())
	r.sync(src)
	r.run(r.dir, "tag", "-am", "mine", "rel")
	r.run(r.origin, "tag", "rel", first)
	r.syncTo(Source{URL: src.URL, Rev: "rel", Discard: true}, first)
	require.Equal(t, "tag", r.run(r.dir, "cat-file", "-t", "refs/tags/rel"))

	mine := r.commit(r.dir, "b", "1")
	r.run(r.dir, "tag", "wip")
	src.Tags = true
	r.sync(src)
	require.Contains(t, r.run(r.dir, "for-each-ref", "--contains", mine), "refs/procsafe/saved/")
}

func TestAMovedTagDoesNotWedgeACloneThatFetchesAllTags(t *testing.T) {
	r := oneGit(t)
	r.configure("[remote \"origin\"]\ntagOpt=--tags\n")
	r.commit(r.origin, "a", "1")
	r.run(r.origin, "tag", "latest")
	r.sync(forced(r.source()))
	r.run(r.dir, "tag", "mine")
	commit := r.commit(r.origin, "a", "2")
	r.run(r.origin, "tag", "-f", "latest")
	r.syncTo(forced(r.source()), commit)
	require.Equal(t, "latest\nmine", r.run(r.dir, "tag"))
}

func TestWhatCannotBeCutDownIsFetchedWhole(t *testing.T) {
	r := oneGit(t)
	r.configure("[protocol]\nversion=0\n[uploadpack]\nallowFilter=true\n")
	commit := r.commit(r.origin, "a/x", "1", "b/y", "1")
	require.Equal(t, commit, r.syncWith(Options{Sparse: []string{"a"}}, r.source()))
	require.Equal(t, map[string]string{"a/x": "1"}, r.files(r.dir))

	r.run(r.origin, "tag", "-am", "v1", "v1")
	r.run(r.origin, "bundle", "create", "-q", r.root+"/all.bundle", "--all")
	r.dir = r.root + "/other"
	r.syncTo(Source{URL: r.root + "/all.bundle", Rev: "main", Depth: 1}, commit)
}

func TestAnIDOfAnotherLengthIsNoRevision(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.sync(r.source())
	require.ErrorIs(t, r.fails(Source{URL: r.source().URL, Rev: strings.Repeat("a", 64)}), ErrNoRevision)
}

func TestBranchKeepsTheOtherRefspecsOfASingleBranchClone(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.run(r.origin, "branch", "other")
	r.run(r.root, "clone", "-q", "--single-branch", r.source().URL, r.dir)
	const pulls = "+refs/pull/*/head:refs/remotes/pr/*"
	r.run(r.dir, "config", "--add", "remote.origin.fetch", pulls)
	r.sync(Source{URL: r.source().URL, Rev: "other", Branch: "other"})
	require.Equal(t, pulls+"\n+refs/heads/*:refs/remotes/origin/*", r.run(r.dir, "config", "--get-all", "remote.origin.fetch"))
}

func TestACloneGetsTheLineEndingsThatAPullHasBrought(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1\n")
	r.run(r.root, "clone", "-q", r.source().URL, r.dir)
	before := snapshot(t, r.dir+"/a")
	r.sync(r.source())
	require.Equal(t, before, snapshot(t, r.dir+"/a"), "a file that is right is left alone")

	require.NoError(t, os.Remove(r.dir+"/.git/procsafe.synced"))
	r.commit(r.origin, ".gitattributes", "a eol=crlf\n")
	r.run(r.dir, "pull", "-q", "origin", "main")
	require.Equal(t, "1\n", r.read(r.dir+"/a"))
	r.sync(r.source())
	require.Equal(t, "1\r\n", r.read(r.dir+"/a"))
}

func TestASyncThatFailsInASubmoduleRemembersItsNewLineEndings(t *testing.T) {
	r := oneGit(t)
	r.commit(r.root+"/lib", "a", "1")
	r.commit(r.origin, "top", "1\n")
	r.sync(r.source())
	r.addSubmodule(r.origin, r.root+"/lib", "lib")
	require.NoError(t, os.RemoveAll(r.root+"/lib"))
	_, err := r.open(Options{Env: configEnv("core.autocrlf", "true")}).Sync(t.Context(), Source{URL: r.source().URL, Submodules: true})
	require.Error(t, err)
	require.Equal(t, "1\r\n", r.read(r.dir+"/top"))
	r.sync(r.source())
	require.Equal(t, "1\n", r.read(r.dir+"/top"))
}

func TestAPointerThatAnotherGitHasWrittenBecomesContent(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	r.withLFS()
	r.sync(r.source())
	r.commit(r.origin, "big.bin", r.ballast())
	pull := r.command(r.dir, "pull", "-q", "origin", "main")
	pull.Env = append(pull.Env, "GIT_LFS_SKIP_SMUDGE=1")
	require.NoError(t, pull.Run())
	require.Contains(t, r.read(r.dir+"/big.bin"), "oid sha256:")
	r.sync(r.source())
	require.Equal(t, r.read(r.origin+"/big.bin"), r.read(r.dir+"/big.bin"))
}

func TestNewAttributesCostAPersonNothing(t *testing.T) {
	r := oneGit(t)
	r.configure("[filter \"strip\"]\nclean=sed /output/d\n")
	r.commit(r.origin, ".gitattributes", "book filter=strip\ndos text=auto\n", "book", "code\n", "dos", "1\n", "skipped", "1\n", "plain", "1\n")
	r.sync(r.source())
	r.write(r.dir+"/book", "code\noutput\n")
	r.run(r.dir, "add", "book")
	r.write(r.dir+"/dos", "1\r\n")
	r.run(r.dir, "update-index", "--skip-worktree", "skipped")
	const attributes = "book filter=strip\ndos text=auto\nplain eol=crlf\n"
	r.commit(r.origin, ".gitattributes", attributes)
	r.sync(r.source())
	require.Equal(t, map[string]string{
		".gitattributes": attributes, "book": "code\noutput\n", "dos": "1\r\n", "skipped": "1\n", "plain": "1\r\n",
	}, r.files(r.dir))
}

func TestForceAppliesAFilterThatCameAfterTheClone(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, ".gitattributes", "a filter=upper\n", "a", "text\n")
	r.run(r.root, "clone", "-q", r.source().URL, r.dir)
	r.configure("[filter \"upper\"]\nsmudge=tr a-z A-Z\nclean=tr A-Z a-z\n")
	r.sync(forced(r.source()))
	require.Equal(t, "TEXT\n", r.read(r.dir+"/a"))
}

func TestSparseGoesOnOnceTheServerSendsEveryFile(t *testing.T) {
	r := oneGit(t)
	ballast, sparse := r.ballast(), Options{Sparse: []string{"a"}}
	r.commit(r.origin, "a/x", "1", "b/big", ballast)
	r.run(r.origin, "config", "uploadpack.allowFilter", "true")
	r.syncWith(sparse, r.source())
	r.run(r.origin, "config", "uploadpack.allowFilter", "false")
	commit := r.commit(r.origin, "b/big", ballast+"more")
	require.Equal(t, commit, r.syncWith(sparse, r.source()))
}

func TestEachWorkTreeKeepsItsOwnRevisions(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.run(r.root, "clone", "-q", r.source().URL, r.dir)
	r.run(r.dir, "worktree", "add", "-q", "--detach", r.root+"/second")
	var fetched []string
	for _, dir := range []string{r.dir, r.root + "/second"} {
		r.run(r.origin, "checkout", "-qB", "pr", "main")
		fetched = append(fetched, r.commit(r.origin, "b", dir))
		_, err := r.openAt(dir, Options{}).Fetch(t.Context(), Source{URL: r.source().URL, Rev: "pr"})
		require.NoError(t, err)
	}
	r.run(r.dir, "worktree", "remove", r.root+"/second")
	r.makeCollectionDue()
	r.sync(r.source())
	require.NotEmpty(t, r.run(r.dir, "for-each-ref", "--contains", fetched[0]))
	require.Empty(t, r.run(r.dir, "for-each-ref", "refs/procsafe/worktrees"))
}

func TestANotebooksOutputsAreAnEdit(t *testing.T) {
	r := oneGit(t)
	r.configure("[filter \"strip\"]\nclean=sed /output/d\n")
	r.commit(r.origin, ".gitattributes", "book filter=strip\n", "book", "code\n")
	r.sync(r.source())
	r.write(r.dir+"/book", "code\noutput\n")
	r.commit(r.origin, "book", "more code\n")
	r.refuses(Options{}, r.source(), "book")

	r.write(r.dir+"/book", "more code\noutput\n")
	r.run(r.dir, "add", "book")
	r.refuses(Options{}, r.source(), "book")

	r.write(r.dir+"/new", "code\noutput\n")
	r.write(r.dir+"/.git/info/attributes", "new filter=strip\n")
	r.commit(r.origin, "new", "code\n")
	r.sync(discarding(r.source()))
	require.Contains(t, slices.Collect(maps.Values(r.files(r.dir+"/.git/procsafe.displaced"))), "code\noutput\n")
}

func TestAFileThatAPersonHasUntrackedIsRefusedBeforeAnyWrite(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "terraform.tfstate", "1", "a", "1")
	r.sync(r.source())
	r.run(r.dir, "rm", "-q", "--cached", "terraform.tfstate")
	r.commit(r.origin, "terraform.tfstate", "", "a", "2")
	r.refuses(Options{}, r.source(), "terraform.tfstate")
	require.Equal(t, "1", r.read(r.dir+"/a"))
	r.write(r.dir+"/terraform.tfstate", "2")
	r.sync(discarding(r.source()))
	require.Equal(t, map[string]string{"terraform.tfstate": "2", "a": "2"}, r.files(r.dir))
}

func TestAPersonsLineEndingsOutlastNewAttributes(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, ".gitattributes", "a eol=crlf\n", "a", "1\n")
	r.sync(r.source())
	r.write(r.dir+"/a", "1\n")
	r.commit(r.origin, ".gitattributes", "a eol=crlf\n*.png binary\n")
	r.sync(r.source())
	require.Equal(t, "1\n", r.read(r.dir+"/a"))
}

func TestAFileFollowsWhenItsConversionEnds(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, ".gitattributes", "id ident\nup filter=upper\n", "id", "$Id$\n", "up", "text\n")
	r.syncWith(Options{Env: configEnv("filter.upper.smudge", "tr a-z A-Z", "filter.upper.clean", "tr A-Z a-z")}, r.source())
	r.commit(r.origin, ".gitattributes", "")
	r.sync(r.source())
	require.Equal(t, map[string]string{"id": "$Id$\n", "up": "TEXT\n"}, r.files(r.dir), "without its filter, git cannot vouch for one")
	r.sync(discarding(r.source()))
	require.Equal(t, r.files(r.origin), r.files(r.dir))
}

func TestAFollowedTagThatAPersonHasMovedOutlastsOldHistory(t *testing.T) {
	r := oneGit(t)
	r.configure("[init]\ndefaultRefFormat=reftable\n")
	r.commit(r.origin, "a", "1")
	r.run(r.origin, "tag", "rel")
	src := Source{URL: r.source().URL, Depth: 1}
	r.sync(src)
	mine := r.run(r.dir, "commit-tree", "-m", "mine", "HEAD^{tree}")
	r.run(r.dir, "tag", "-f", "rel", mine)
	r.commit(r.origin, "a", "2")
	r.makeCollectionDue()
	r.sync(src)
	require.Equal(t, mine, r.run(r.dir, "rev-parse", "rel^{commit}"))
}

func TestDiscardRemovesAFlaggedFileInsideTheCone(t *testing.T) {
	r := oneGit(t)
	sparse := Options{Sparse: []string{"a/[b]"}}
	r.commit(r.origin, "a/[b]/x", "1", "a/[b]/y", "1", "a/c/terraform.tfstate", "1")
	r.syncWith(sparse, r.source())
	r.run(r.dir, "update-index", "--skip-worktree", "a/[b]/y")
	r.write(r.dir+"/a/[b]/y", "mine")
	r.write(r.dir+"/a/c/terraform.tfstate", "a job's")
	r.commit(r.origin, "a/[b]/y", "", "a/c", "")
	r.syncWith(sparse, discarding(r.source()))
	require.Equal(t, map[string]string{"a/[b]/x": "1", "a/c/terraform.tfstate": "a job's"}, r.files(r.dir))
}

func TestASyncThatIsKilledWhileItChangesLineEndingsIsUndone(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "a", "1\n", "gated", "1\n", "z", "1\n")
	src := Source{URL: r.source().URL, Rev: first}
	r.sync(src)
	r.commit(r.origin, ".gitattributes", "? eol=crlf\n")
	r.killDuringCheckout(r.source())
	require.Equal(t, "1\r\n", r.read(r.dir+"/a"))
	r.syncTo(src, first)
	require.Equal(t, "1\n", r.read(r.dir+"/a"))
}

func TestAStoppedWideningIsUndoneThoughSyncHadWrittenTheIndex(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "a/x", "1", "b/early", "1", "b/gated", "1")
	r.syncWith(Options{Sparse: []string{"a"}}, r.source())
	r.commit(r.origin, "b/early", "2")
	src, wide := r.source(), []string{"a", "b"}
	v, _ := r.hold(r.runner(job{Sync: &src, Sparse: wide}), r.gateSmudge)
	v.killAll()
	require.Equal(t, "2", r.read(r.dir+"/b/early"))
	progress, err := checkout.LoadProgress(r.dir + "/.git")
	require.NoError(t, err)
	require.True(t, progress.Checkouts["."].Index.Equal(disk.Modified(r.dir+"/.git/index")), "a later index would pass for the run's end")

	r.syncWith(Options{Sparse: wide}, Source{URL: src.URL, Rev: first})
	require.Equal(t, map[string]string{"a/x": "1", "b/early": "1", "b/gated": "1"}, r.files(r.dir))
}

func TestAKilledDiscardLeavesNothingThatPassesForAPersons(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "a/flagged", "1", "a/gated", "1", "b/z", "1")
	narrow := []string{"a"}
	r.syncWith(Options{Sparse: narrow}, r.source())
	r.write(r.dir+"/b/z", "a job's")
	r.commit(r.origin, "a/gated", "2", "b", "")
	src := discarding(r.source())
	v, _ := r.hold(r.runner(job{Sync: &src, Sparse: narrow}), r.gateSmudge)
	v.killAll()
	require.NoError(t, os.Remove(r.dir+"/b/z"))
	require.NoError(t, os.Remove(r.dir+"/.git/index.lock"))
	r.run(r.dir, "update-index", "--skip-worktree", "a/flagged")
	r.write(r.dir+"/a/flagged", "mine")

	r.sync(Source{URL: src.URL, Rev: first})
	require.Equal(t, map[string]string{"a/flagged": "mine", "a/gated": "1", "b/z": "1"}, r.files(r.dir))
}

func TestAJobsStateOutsideTheConeOutlastsAKilledDiscard(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "a/gated", "1", "b/terraform.tfstate", "1")
	narrow := Options{Sparse: []string{"a"}}
	r.syncWith(narrow, r.source())
	r.write(r.dir+"/b/terraform.tfstate", "a job's")
	r.commit(r.origin, "a/gated", "2", "b", "")
	src := discarding(r.source())
	v, _ := r.hold(r.runner(job{Sync: &src, Sparse: narrow.Sparse}), r.gateSmudge)
	v.killAll()
	r.syncWith(narrow, Source{URL: src.URL, Rev: first})
	r.syncWith(narrow, src)
	require.Equal(t, "a job's", r.read(r.dir+"/b/terraform.tfstate"))
}
