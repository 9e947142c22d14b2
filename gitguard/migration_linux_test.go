package gitguard

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/internal/testkit/gitserver"
)

// The calls that stand for Atlantis's and Argo CD's. docs/embedding.md shows the last two.

func checkOutPullRequest(ctx context.Context, repo *Repo, baseURL, baseBranch, headURL, headBranch string) (string, error) {
	return repo.Sync(ctx, Source{
		URL: baseURL, Rev: "refs/heads/" + baseBranch, // a tag of the same name would win
		MergeURL: headURL, Merge: "refs/heads/" + headBranch,
		Depth:      1, // deepened as far as the merge needs
		Branch:     baseBranch,
		Discard:    true, // plans and .terraform stay
		Submodules: true,
	})
}

func checkOutRevision(ctx context.Context, repo *Repo, url, revision string) (string, error) {
	return repo.Sync(ctx, Source{
		URL: url, Rev: revision,
		Tags:       true,
		Force:      true, // as git clean -ffdx
		Submodules: true,
	})
}

func fetchRevision(ctx context.Context, repo *Repo, url, revision string) (string, error) {
	return repo.Fetch(ctx, Source{URL: url, Rev: revision, Tags: true, Force: true})
}

func TestTheDocumentedCallsOverHTTPSAndSSH(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, transport := range []string{"https", "ssh"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testkit.GitNew)
			config := r.withLFS()
			r.run(r.root, "clone", "-q", r.origin, "fork")
			r.run(r.root+"/fork", "checkout", "-qb", "feature")
			head := r.commit(r.root+"/fork", "proposed.tf", "1")
			base := r.commit(r.origin, "merged.tf", "1")
			r.run(r.origin, "tag", "v1")
			r.run(r.origin, "tag", "main", "HEAD~1")
			r.run(r.root+"/fork", "tag", "feature", "HEAD~1")
			var url string
			var env []string
			if transport == "ssh" {
				server := gitserver.SSH(t, config)
				url, env = server.URL, server.Env
			} else {
				config.Token = "s3cr3t"
				server := gitserver.HTTPS(t, config)
				url, env = server.WithToken(), server.Env
			}
			repo, want := r.open(Options{Env: env}), r.files(r.origin)

			fetched, err := fetchRevision(t.Context(), repo, url+"/origin", "v1")
			require.NoError(t, err, stderrOf(err))
			commit, err := checkOutRevision(t.Context(), repo, url+"/origin", fetched)
			require.NoError(t, err, stderrOf(err))
			require.Equal(t, base, commit)
			require.True(t, assert.ObjectsAreEqual(want, r.files(r.dir)))

			r.write(r.dir+"/default.tfplan", "a plan")
			r.write(r.dir+"/merged.tf", "edited by a hook")
			want["default.tfplan"], want["proposed.tf"] = "a plan", "1"
			merge, err := checkOutPullRequest(t.Context(), repo, url+"/origin", "main", url+"/fork", "feature")
			require.NoError(t, err, stderrOf(err))
			require.Equal(t, base+" "+head, r.run(r.dir, "log", "-1", "--format=%P"))
			require.True(t, assert.ObjectsAreEqual(want, r.files(r.dir)))

			again, err := checkOutPullRequest(t.Context(), r.openAt(r.root+"/again", Options{Env: env}), url+"/origin", "main", url+"/fork", "feature")
			require.NoError(t, err, stderrOf(err))
			require.Equal(t, merge, again)
		})
	}
}
