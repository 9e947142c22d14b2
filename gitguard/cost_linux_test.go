package gitguard

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// gitsOf returns the gits that a Sync starts.
func (r *rig) gitsOf(src Source) []string {
	r.t.Helper()
	started := r.root + "/started"
	r.write(started, "")
	r.syncWith(Options{Git: r.script(r.root+"/counting", `echo "$*" >>`+started+`; exec `+r.git+` "$@"`)}, src)
	return strings.FieldsFunc(r.read(started), func(c rune) bool { return c == '\n' })
}

func TestASyncStartsFewGitsAndAnIdleOneWritesNothing(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		var files []string
		for i := range 200 {
			files = append(files, fmt.Sprint("crlf/", i), "committed\r\n")
		}
		r.commit(r.origin, files...)
		r.write(r.origin+"/.gitattributes", "* text\n")
		r.run(r.origin, "add", ".gitattributes")
		r.run(r.origin, "commit", "-qm", "text")
		url := r.source().URL
		for i, src := range []Source{{URL: url}, {URL: url, Rev: "main", Discard: true}, {URL: url, Rev: "main", Force: true, Depth: 1, Branch: "main"}} {
			r.dir = fmt.Sprint(r.root, "/work", i)
			r.sync(src)
			r.write(r.origin+"/a", fmt.Sprint(i))
			r.run(r.origin, "add", "a")
			r.run(r.origin, "commit", "-qm", "change")
			gits := r.gitsOf(src)
			require.LessOrEqual(t, len(gits), 6, gits)

			before := snapshot(t, r.dir)
			gits = r.gitsOf(src)
			require.LessOrEqual(t, len(gits), 2, gits)
			require.Equal(t, before, snapshot(t, r.dir))
		}
	})
}

func TestShortLivedBranchesLeaveABoundedCheckout(t *testing.T) {
	testkit.SkipInSample(t)
	r := oneGit(t)
	r.configure("[core]\ncompression=0\n")
	r.commit(r.origin, "a", "1")
	content := make([]byte, 1<<20)
	for i := range 60 {
		branch := fmt.Sprint("pr-", i)
		r.run(r.origin, "checkout", "-qb", branch, "main")
		_, _ = rand.Read(content)
		r.commit(r.origin, "big", string(content))
		r.run(r.origin, "tag", fmt.Sprint("v", i))
		r.sync(Source{URL: r.source().URL, Rev: branch, Branch: branch, Depth: 1, Force: true})
		require.Less(t, r.kilobytes(r.dir+"/.git"), 30_000, i)
	}
	require.Less(t, len(strings.Fields(r.run(r.dir, "for-each-ref", "--format=x"))), 80)
}

func TestRefusedSyncsLeaveABoundedNumberOfRefs(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.sync(r.source())
	r.write(r.dir+"/a", "mine")
	refs := r.run(r.dir, "for-each-ref", "--format=%(refname)")
	for range 3 {
		r.commit(r.origin, "a", rand.Text())
		require.ErrorIs(t, r.fails(r.source()), ErrLocalChanges)
	}
	require.Equal(t, refs, r.run(r.dir, "for-each-ref", "--format=%(refname)"))
}

func TestGoingBetweenTwoBranchesFetchesNoHistoryTwice(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1")
		r.run(r.origin, "branch", "other")
		sent := r.root + "/sent"
		r.configure("[uploadpack]\npackObjectsHook=" + r.script(r.root+"/count", `"$@" | tee -a `+sent) + "\n")
		for round := range 4 {
			r.write(sent, "")
			for _, branch := range []string{"main", "other"} {
				r.run(r.origin, "checkout", "-q", branch)
				if round == 0 {
					r.commit(r.origin, "ballast", r.ballast())
				}
				r.sync(Source{URL: r.source().URL, Rev: r.commit(r.origin, "line", rand.Text()), Force: true})
			}
			require.Equal(t, round > 0, len(r.read(sent)) < 5000, round)
		}
	})
}

func TestASparseCheckoutInWhichAJobCommitsStaysSmall(t *testing.T) {
	testkit.SkipInSample(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[core]\ncompression=0\n[uploadpack]\nallowFilter=true\n")
		content := make([]byte, 4<<20)
		for i := range 14 {
			_, _ = rand.Read(content)
			r.commit(r.origin, "a/big", string(content), "b/f", fmt.Sprint(i))
			r.syncWith(Options{Sparse: []string{"a"}}, Source{URL: r.source().URL, Depth: 1, Force: true})
			require.Less(t, r.kilobytes(r.dir+"/.git"), 40_000, i)
			r.commit(r.dir, "a/job", "1")
		}
		r.syncTo(forced(r.source()), r.run(r.origin, "rev-parse", "HEAD"))
	})
}

func TestACommitThatIsCheckedOutNeedsNoGit(t *testing.T) {
	r := oneGit(t)
	src := Source{URL: r.source().URL, Rev: r.commit(r.origin, "a", "1")}
	r.sync(src)
	require.Empty(t, r.gitsOf(src))
}

// A Sync that follows another looks only at the paths that the commit changes, and at what differs from the index.
func TestWhatAHookDoesToOtherPathsIsSeen(t *testing.T) {
	testkit.Slow(t)
	for name, hook := range map[string]string{"edit": "echo x >dir/b", "stage": "echo x >dir/b; git add dir/b", "remove": "git rm -q dir/b"} {
		t.Run(name, func(t *testing.T) {
			r := oneGit(t)
			r.commit(r.origin, "a", "1", "dir/b", "1")
			r.sync(forced(r.source()))
			r.commit(r.origin, "a", "2")
			r.script(r.dir+"/.git/hooks/post-checkout", hook)
			require.ErrorContains(t, r.fails(forced(r.source())), "dir/b")
		})
	}
}

func TestADirectoryCanBecomeALinkToItself(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "app/a", "1", "b", "1")
	r.sync(r.source())
	r.run(r.origin, "rm", "-qr", "app")
	require.NoError(t, os.Symlink("app", r.origin+"/app"))
	r.syncTo(r.source(), r.commit(r.origin))
}

// makeCollectionDue has the next Sync or Fetch drop old history, as if the checkout had grown.
func (r *rig) makeCollectionDue() {
	r.write(r.dir+"/.git/procsafe.upkeep", `{"version":1,"collectedSize":-100000000}`)
}

func TestFetchedCommitsOutlastTheirBranch(t *testing.T) {
	r := oneGit(t)
	base := r.commit(r.origin, "a", "1")
	fetch := func(src Source) string {
		commit, err := r.open(Options{}).Fetch(t.Context(), src)
		require.NoError(t, err)
		return commit
	}
	var fetched []string
	for range 2 {
		r.run(r.origin, "checkout", "-qB", "pr", base)
		r.commit(r.origin, "b", rand.Text())
		fetched = append(fetched, fetch(Source{URL: r.source().URL, Rev: "pr"}))
		r.makeCollectionDue()
		fetched = append(fetched, fetch(Source{URL: r.source().URL, Rev: "main", Merge: "pr"}))
	}
	require.Contains(t, r.run(r.dir, "count-objects", "-v"), "count: 0")
	r.run(r.dir, append([]string{"rev-list", "--objects"}, fetched...)...)
}

func TestNothingOfASyncsOwnKeepsOldHistory(t *testing.T) {
	testkit.Slow(t)
	for name, bring := range map[string]func(*Repo, context.Context, Source) (string, error){"Sync": (*Repo).Sync, "Fetch": (*Repo).Fetch} {
		t.Run(name, func(t *testing.T) {
			eachGit(t, func(t *testing.T, r *rig) {
				r.configure("[core]\nlogAllRefUpdates=always\n")
				r.commit(r.origin, "a", "1")
				var commits []string
				for i, branch := range []string{"q", "q/b", "r", "s", "t"} {
					r.run(r.origin, "checkout", "-qb", branch)
					commits = append(commits, r.commit(r.origin, "b", branch))
					r.run(r.origin, "tag", "-am", "rc", fmt.Sprint("rc", i))
					rev := branch
					if i == 2 {
						rev = commits[i]
					}
					if branch == "t" {
						r.makeCollectionDue()
					}
					_, err := bring(r.open(Options{}), t.Context(), Source{URL: r.source().URL, Rev: rev, Depth: 1, Discard: true})
					require.NoError(t, err)
					r.run(r.origin, "checkout", "-q", "main")
					r.run(r.origin, "branch", "-qD", branch)
					r.run(r.origin, "tag", "-d", fmt.Sprint("rc", i))
				}
				for _, old := range commits[:3] {
					_, err := r.try(r.dir, "cat-file", "-e", old)
					require.Error(t, err, r.run(r.dir, "for-each-ref"))
				}
			})
		})
	}
}
