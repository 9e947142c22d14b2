package gitguard

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
)

func TestSyncReachesEveryKindOfRevision(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first, second := r.commit(r.origin, "a", "1"), r.commit(r.origin, "a", "2")
		r.run(r.origin, "tag", "-am", "v1", "v1", first)
		r.run(r.origin, "update-ref", "refs/heads/-dash", first)
		pull := r.commit(r.origin, "a", "3")
		r.run(r.origin, "update-ref", "refs/pull/1/head", pull)
		r.run(r.origin, "reset", "-q", "--hard", second)

		for _, step := range []struct {
			rev, want string
			depth     int
			count     string
		}{
			{"main", second, 1, "1"}, {"refs/pull/1/head", pull, 2, "2"}, {first[:8], first, 1, "1"},
			{"", second, 0, "2"}, {"v1", first, 0, "1"}, {strings.ToUpper(pull), pull, 0, "3"}, {"-dash", first, 0, "1"},
		} {
			r.syncTo(Source{URL: r.source().URL, Rev: step.rev, Depth: step.depth}, step.want)
			require.Equal(t, step.count, r.run(r.dir, "rev-list", "--count", "HEAD"), step.rev)
		}
		require.Equal(t, second, r.run(r.dir, "rev-parse", "origin/main"))
	})
}

func TestSyncFindsACommitThatTheRemoteWillNotSendByName(t *testing.T) {
	eachGit(t, func(_ *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1")
		r.commit(r.origin, "a", "2")
		r.configure("[protocol]\nversion=0\n")
		r.syncTo(Source{URL: r.source().URL, Rev: first}, first)
	})
}

func TestSyncFollowsTheRemote(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first, second := r.commit(r.origin, "f", "1"), r.commit(r.origin, "f", "2")
		r.run(r.origin, "branch", "a")
		r.syncTo(Source{URL: r.origin, Rev: "a"}, second)
		lease, err := os.Stat(r.dir + "/.git/procsafe.lease")
		require.NoError(t, err)

		r.run(r.origin, "branch", "-f", "a", first) // a force-push
		r.syncTo(Source{URL: r.origin, Rev: "a"}, first)

		r.run(r.origin, "branch", "-m", "a", "a/b")
		_, err = r.try(r.dir, "fetch", "origin", "a/b")
		require.Error(t, err, "plain git")
		r.syncTo(Source{URL: r.origin, Rev: "a/b"}, first)

		other := r.commit(r.root+"/other", "g", "unrelated")
		r.syncTo(Source{URL: r.root + "/other", Rev: "main"}, other)

		after, err := os.Stat(r.dir + "/.git/procsafe.lease")
		require.NoError(t, err)
		require.True(t, os.SameFile(lease, after))
	})
}

func TestSyncAdoptsTheRemotesHashFunction(t *testing.T) {
	eachGit(t, func(_ *testing.T, r *rig) {
		r.run(r.root, "init", "-q", "--object-format=sha256", r.origin)
		r.syncTo(r.source(), r.commit(r.origin, "a", "1"))
	})
}

func TestSyncWithoutForceLosesNothing(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "kept", "1", "changed", "1", ".gitignore", "ignored*\n")
		r.sync(r.source())
		r.write(r.dir+"/committed", "mine")
		local := r.commit(r.dir)
		for _, name := range []string{"kept", "untracked", "ignored"} {
			r.write(r.dir+"/"+name, "mine")
		}
		require.Equal(t, r.commit(r.origin, "changed", "2"), r.sync(r.source()))
		require.Equal(t, local, r.run(r.dir, "rev-parse", checkout.SavedRefs+local))

		for _, name := range []string{"kept", "untracked", "ignored"} {
			r.write(r.origin+"/"+name, "theirs")
			r.run(r.origin, "add", "-f", name)
			r.commit(r.origin)
			_, err := r.open(Options{}).Sync(t.Context(), r.source())
			require.ErrorContains(t, err, "local edits or untracked files are in the way")
			require.Equal(t, "mine", r.read(r.dir+"/"+name))
			r.run(r.origin, "reset", "-q", "--hard", "HEAD^")
		}

		r.run(r.dir, "init", "-q", ".terraform/modules/nested")
		r.syncTo(forced(r.source()), r.run(r.origin, "rev-parse", "HEAD"))
		require.NoDirExists(t, r.dir+"/.terraform")
	})
}

func TestSyncRefusesADirectoryThatIsNotItsOwn(t *testing.T) {
	r := oneGit(t)
	commit := r.commit(r.origin, "a", "1")
	r.run(r.root, "init", "-q", "--bare", "bare")
	_, err := r.openAt(r.root+"/bare", Options{}).Sync(t.Context(), forced(r.source()))
	require.ErrorContains(t, err, "is a bare repository")

	r.write(r.dir+"/notes", "mine")
	for _, step := range []struct {
		prepare func()
		want    string
	}{
		{func() {}, "is not empty and is not a git repository"},
		{func() { require.NoError(t, os.Mkdir(r.dir+"/.git", 0o777)) }, "is not empty and is not a git repository"},
		{func() { r.write(r.dir+"/.git", "gitdir: ../gone\n") }, "does not lead to a git directory"},
	} {
		step.prepare()
		before := snapshot(t, r.dir)
		_, err := r.open(Options{}).Sync(t.Context(), r.source())
		require.ErrorContains(t, err, step.want)
		require.Equal(t, before, snapshot(t, r.dir))
	}
	r.syncTo(forced(r.source()), commit)
}

func TestSyncSparesTheLeaseAndLostAndFound(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.write(r.dir+"/lost+found/x", "root's")
	repo := r.open(Options{LeasePath: r.dir + "/state/[lease]"})
	for _, src := range []Source{r.source(), forced(r.source())} {
		_, err := repo.Sync(t.Context(), src)
		require.NoError(t, err)
	}
	require.FileExists(t, r.dir+"/state/[lease]")
	require.FileExists(t, r.dir+"/lost+found/x")
	require.NoFileExists(t, r.dir+"/.git/procsafe.lease")
	require.NotContains(t, r.logs.String(), "WARN")
}

func TestSyncErrorsNameTheCauseInOneLine(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		r.run(r.origin, "tag", "blob", "HEAD:a")
		url, ran := r.source().URL, r.root+"/ran"
		for _, c := range []struct {
			src  Source
			opts Options
			want string
		}{
			{Source{URL: url + "-secret"}, Options{}, "git ls-remote: there is no repository at the URL (exit status 128)"},
			{Source{URL: "secret://host/x"}, Options{}, "git ls-remote: the URL is not valid"},
			{Source{URL: "--upload-pack=touch " + ran}, Options{}, "git ls-remote: the URL is not valid"},
			{Source{URL: url, Rev: "secret"}, Options{}, "the remote has no such revision"},
			{Source{URL: url, Rev: "--upload-pack=" + r.script(r.root+"/s", "touch "+ran)}, Options{}, "no such revision"},
			{Source{URL: url, Rev: strings.Repeat("1", 40)}, Options{}, "no such revision"},
			{Source{URL: url, Rev: "abcdef1"}, Options{}, "no such revision"},
			{Source{URL: url, Rev: "blob"}, Options{}, "does not name a commit"},
			{Source{URL: url, Rev: "main:refs/heads/secret"}, Options{}, "Source.Rev is not a valid revision"},
			{Source{URL: url, Depth: -1}, Options{}, "Source.Depth is negative"},
			{Source{}, Options{}, "Source.URL is empty"},
			{Source{URL: url}, Options{Git: "no-secret-git"}, "git is not installed"},
			{Source{URL: url}, Options{Git: r.root + "/secret/git"}, "git is not installed"},
		} {
			_, err := r.open(c.opts).Sync(t.Context(), c.src)
			var failed *Error
			if assert.ErrorAs(t, err, &failed, c.want) {
				assert.ErrorContains(t, err, c.want, failed.Stderr)
				assert.NotRegexp(t, "secret|\n", err.Error())
			}
		}
		require.NoFileExists(t, ran)
		require.NotRegexp(t, "retrying|repair", r.logs.String())
		r.syncTo(r.source(), commit)
	})
}

func TestSyncNamesAnUnwritableDirectory(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write anywhere")
	}
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	require.NoError(t, os.Mkdir(r.dir, 0o555))
	_, err := r.open(Options{}).Sync(t.Context(), r.source())
	require.ErrorContains(t, err, "the directory is not writable")
	require.ErrorIs(t, err, os.ErrPermission)
}

func TestSyncTakesARelativePathFromTheWorkingDirectory(t *testing.T) {
	r := oneGit(t)
	commit := r.commit(r.root+"/-origin", "a", "1")
	cmd := r.runner(job{Dir: "work", Sync: &Source{URL: "-origin"}})
	cmd.Dir = r.root
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NoError(t, r.check(r.dir, commit))
}

func TestSyncsAtOnceOnAnEmptyDirectory(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit, src := r.commit(r.origin, "a", "1"), r.source()
		var group sync.WaitGroup
		for _, cmd := range []*exec.Cmd{r.runner(job{Sync: &src}), r.runner(job{Sync: &src})} {
			group.Go(func() {
				out, err := cmd.CombinedOutput()
				assert.NoError(t, err, "%s", out)
			})
			group.Go(func() {
				got, err := r.open(Options{}).Sync(t.Context(), src)
				assert.NoError(t, err)
				assert.Equal(t, commit, got)
			})
		}
		group.Wait()
		require.NoError(t, r.check(r.dir, commit))
		require.NotContains(t, r.logs.String(), "retrying")
	})
}

func TestSyncWaitsItsTurn(t *testing.T) {
	r := oneGit(t)
	commit, src := r.commit(r.origin, "gated", "1"), r.source()
	first, gate := r.hold(r.runner(job{Sync: &src}), r.gateSmudge)

	ctx, cancel := context.WithCancel(t.Context())
	repo := r.open(Options{})
	repo.log = onLog("waiting for another sync", cancel)
	_, err := repo.Sync(ctx, src)
	require.ErrorIs(t, err, context.Canceled)

	gate.Open()
	first.awaitAll()
	require.NoError(t, first.err)
	require.NoError(t, r.check(r.dir, commit))
}

func TestSyncInALinkedWorkTree(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1")
		r.sync(r.source())
		linked := filepath.Join(r.root, "linked")
		r.run(r.dir, "worktree", "add", "-q", "--detach", linked)
		second := r.commit(r.origin, "a", "2")
		_, err := r.openAt(linked, Options{}).Sync(t.Context(), forced(r.source()))
		require.NoError(t, err)
		require.NoError(t, r.check(linked, second))
		require.NoError(t, r.check(r.dir, first))
	})
}

func TestSyncRefusesAnotherUsersRepository(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		repo := r.open(Options{Env: []string{"GIT_TEST_ASSUME_DIFFERENT_OWNER=1"}})
		for _, url := range []string{r.source().URL, r.origin} {
			_, err := repo.Sync(t.Context(), forced(Source{URL: url}))
			require.ErrorContains(t, err, "belongs to another user")
		}
	})
}
