package gitguard

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestForceSparesAGitDirectoryInTheWorkTree(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		r.run(r.root, "init", "-q", "--separate-git-dir", r.dir+"/.store", r.dir)
		require.Equal(t, commit, r.sync(forced(r.source())))
		require.Equal(t, commit, r.run(r.dir, "rev-parse", "HEAD"))
	})
}

func TestSyncRefusesAWorkTreeThatIsElsewhere(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		elsewhere := r.root + "/elsewhere"
		r.write(elsewhere+"/notes", "mine")
		r.run(r.dir, "config", "core.worktree", elsewhere)
		before := snapshot(t, elsewhere)
		_, err := r.open(Options{}).Sync(t.Context(), forced(r.source()))
		require.Equal(t, before, snapshot(t, elsewhere))
		require.ErrorContains(t, err, "core.worktree")
	})
}

func TestAWorkTreeAmongTheEntriesIsNotOneOfThem(t *testing.T) {
	r := oneGit(t)
	r.clone()
	tree := r.dir + "/.git/worktrees/w"
	r.run(r.dir, "worktree", "add", "-q", "--detach", tree)
	r.write(tree+"/config.lock", "mine")
	_, err := r.open(reckless).Sync(t.Context(), r.source())
	require.NoError(t, err)
	require.FileExists(t, tree+"/config.lock")
}

func TestLeaseRecordsAreNotKeptBehindALink(t *testing.T) {
	r := oneGit(t)
	r.clone()
	elsewhere := r.root + "/elsewhere"
	r.write(elsewhere+"/package.json", "{}")
	require.NoError(t, os.Symlink(elsewhere, r.dir+"/.git/"+leaseName+".runs"))
	before := snapshot(t, elsewhere)
	r.sync(r.source())
	require.Equal(t, before, snapshot(t, elsewhere))
}

func TestADamagedHEADDoesNotLeadToTheParent(t *testing.T) {
	r := oneGit(t)
	parent := r.root + "/with:colon" // which no ceiling can name
	r.commit(parent, "a", "1")
	r.write(parent+"/a", "edited")
	r.commit(parent + "/child")
	r.write(parent+"/child/.git/HEAD", "")
	_, err := r.openAt(parent+"/child", Options{}).Git(t.Context(), "reset", "--hard")
	require.Error(t, err)
	require.Equal(t, "edited", r.read(parent+"/a"))
}

func TestARemotesWordsCauseNoRepair(t *testing.T) {
	r := oneGit(t)
	commit, s := r.commit(r.origin, "a", "1"), r.serve()
	for _, text := range []string{"mismatched algorithms", "'a' exists; cannot create 'a/b'", "'x.lock': File exists"} {
		s.failing(1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "text/plain")
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, text+"\n")
		})
		_, err := r.open(Options{Retry: execx.Retry{Attempts: 1}}).Sync(t.Context(), Source{URL: s.url})
		require.ErrorContains(t, err, "HTTP 429 or 5xx", text)
		require.Contains(t, stderrOf(err), text)
	}
	r.syncTo(Source{URL: s.url}, commit)
}

func TestAReadOnlyRepositoryCanBeRead(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write anywhere")
	}
	r := oneGit(t)
	r.clone()
	chmod := func(mode string) { require.NoError(t, exec.Command("chmod", "-R", mode, r.dir).Run()) }
	defer chmod("u+w")
	for _, state := range []string{"without a lease file", "with one"} {
		chmod("a-w")
		out, err := r.open(Options{}).Git(t.Context(), "log", "-1", "--format=%s")
		require.NoError(t, err, state)
		require.Equal(t, "change\n", out)
		_, err = r.open(Options{}).Git(t.Context(), "checkout", "other")
		require.ErrorContains(t, err, "not writable", state)
		require.NotContains(t, r.logs.String(), "WARN", state)
		chmod("u+w")
		r.sync(r.source())
	}
}

// startCredentialCache leaves a daemon that has inherited the lease.
func (r *rig) startCredentialCache() (remembers func() bool) {
	return r.startCredentialCacheBy(func(store *exec.Cmd) error {
		_, err := r.open(keeping).Run(r.t.Context(), store)
		return err
	})
}

func (r *rig) startCredentialCacheBy(run func(store *exec.Cmd) error) (remembers func() bool) {
	sockets, err := os.MkdirTemp("", "cache") // short, and closed to others
	require.NoError(r.t, err)
	cache := []string{"credential-cache", "--timeout=60", "--socket=" + sockets + "/s"}
	r.t.Cleanup(func() {
		_, _ = r.try(r.root, append(cache, "exit")...)
		_ = os.RemoveAll(sockets)
	})
	ask := func(action, credential string) *exec.Cmd {
		cmd := r.command("", append(cache, action)...)
		cmd.Stdin = strings.NewReader("protocol=https\nhost=example.invalid\n" + credential + "\n")
		return cmd
	}
	require.NoError(r.t, run(ask("store", "username=u\npassword=p\n")))
	return func() bool {
		out, _ := ask("get", "").Output()
		return strings.Contains(string(out), "password=p")
	}
}

func TestAnotherContainersCredentialCacheIsSpared(t *testing.T) {
	if err := exec.Command("unshare", "--mount", "true").Run(); err != nil {
		t.Skip("cannot make a mount namespace: ", err)
	}
	r := oneGit(t)
	ours, theirs := r.root+"/lease", r.root+"/their-lease"
	r.write(ours, "")
	r.write(theirs, "")
	// In its own namespace, it has another file open under our lease's path.
	remembers := r.startCredentialCacheBy(func(store *exec.Cmd) error {
		script := `mount --bind "$1" "$2" && exec 9<"$2" && shift 2 && exec "$@"`
		cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-c", script, "sh", theirs, ours}, store.Args...)...)
		cmd.Env, cmd.Stdin = store.Env, store.Stdin
		return cmd.Run()
	})
	require.Empty(t, gitproc.StopCredentialDaemons(ours))
	require.True(t, remembers())
}

func TestACredentialCacheIsStoppedOnlyIfThatFreesALock(t *testing.T) {
	r := oneGit(t)
	r.clone()
	remembers := r.startCredentialCache()

	finish := r.transact(r.command(r.dir))
	r.requireKept(r.open(reckless), r.dir+"/.git/refs/heads/held.lock", "is using the repository")
	finish()
	require.True(t, remembers())
}

func TestAStoppedQueryExplainsNoLock(t *testing.T) {
	r := oneGit(t)
	r.clone()
	lock := r.dir + "/.git/index.lock"
	for _, c := range []struct {
		command string
		kept    bool
	}{{"checkout", false}, {"rev-parse", true}} {
		gate := testkit.TempGate(t)
		git := r.script(r.root+"/slow-"+c.command, `test $1 = `+c.command+` || exit 0; : >`+lock+`; `+gate.Script()) // as a hidden git would, meanwhile
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_ = gate.Await(ctx)
			cancel()
		}()
		_, err := r.open(Options{Git: git}).Git(ctx, c.command)
		require.ErrorIs(t, err, context.Canceled)
		_, err = os.Stat(lock)
		require.Equal(t, c.kept, err == nil, c.command)
	}
}
