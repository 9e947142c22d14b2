package gitguard

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

// reckless are the options under which the most is stale.
var reckless = Options{Exclusive: true, StaleAfter: time.Nanosecond}

// clone makes origin and a clone of it, with the branch other beside main.
func (r *rig) clone() {
	r.commit(r.origin, "gated", "0")
	r.run(r.origin, "branch", "other")
	r.commit(r.origin, "gated", "1")
	r.run(r.root, "clone", "-q", r.source().URL, r.dir)
}

func (r *rig) gateEditor(gate *testkit.Gate) []string {
	return []string{"GIT_EDITOR=" + gate.Script() + "; :"}
}

// requireKept requires that neither a scan nor a cleaning takes the lock for anything but live.
func (r *rig) requireKept(repo *Repo, lock, reason string) {
	r.t.Helper()
	report, err := repo.Clean(r.t.Context())
	require.NoError(r.t, err)
	require.Empty(r.t, report.Removed)
	locks, err := repo.Scan(r.t.Context())
	require.NoError(r.t, err)
	require.Equal(r.t, locks, report.Kept)
	i := slices.IndexFunc(locks, func(l Lock) bool { return l.Path == lock })
	require.GreaterOrEqual(r.t, i, 0, "%s is not among %v", lock, locks)
	require.Equal(r.t, Live, locks[i].Verdict)
	require.Contains(r.t, locks[i].Reason, reason)
	require.FileExists(r.t, lock)
}

func TestEachMainLockIsKeptAliveAndHealedDead(t *testing.T) {
	type arm = func(*testkit.Gate) []string
	for _, c := range []struct {
		name, lock, config string
		command            string
		gate               func(*rig) arm
	}{
		{"index with a descriptor", "index.lock", "", "checkout -f --detach origin/other", func(r *rig) arm { return r.gateSmudge }},
		{"index without one", "index.lock", "", "commit --allow-empty -aem text", func(r *rig) arm { return r.gateEditor }},
		{"HEAD", "HEAD.lock", "", "checkout --detach origin/other", func(r *rig) arm { return r.gateRef("HEAD") }},
		{"ref", "refs/heads/a/b.lock", "", "fetch origin main:a/b", func(r *rig) arm { return r.gateRef("refs/heads/a/b") }},
		{"packed-refs", "packed-refs.lock", "", "update-ref -d refs/remotes/origin/other", func(r *rig) arm { return r.gateRef("refs/remotes/origin/other") }},
		{"gc", "gc.pid", "", "gc", func(r *rig) arm { return r.gateRef("refs/heads/main") }},
		{"reftable", "reftable/tables.list.lock", "[init]\ndefaultRefFormat=reftable\n", "fetch origin main:x", func(r *rig) arm { return r.gateRef("refs/heads/x") }},
		{"shallow", "shallow.lock", "", "fetch --depth=1 origin", func(r *rig) arm { return r.gatePack }},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachGit(t, func(t *testing.T, r *rig) {
				r.configure(c.config)
				r.clone()
				if c.config != "" && !disk.Exists(r.dir+"/.git/reftable") {
					t.Skip("this git has no reftable")
				}
				lock, command := r.dir+"/.git/"+c.lock, strings.Fields(c.command)
				v, _ := r.hold(r.runner(job{Commands: [][]string{command}}), c.gate(r))
				// The gate is in the server, which can be ahead of the git that locks.
				require.Eventually(t, func() bool { return disk.Exists(lock) }, testkit.Patience, time.Millisecond)
				require.NoError(t, v.cmd.Process.Kill())
				<-v.done
				r.requireKept(r.open(reckless), lock, "is using the repository")

				v.killAll()
				require.FileExists(t, lock)
				if c.lock != "gc.pid" { // which blocks only when the host's name has changed
					_, err := r.try(r.dir, command...)
					require.Error(t, err, "plain git")
				}
				cmd := r.command("", command...)
				cmd.Env = append(cmd.Env, "GIT_EDITOR=:")
				_, err := r.open(Options{}).Run(t.Context(), cmd)
				require.NoError(t, err, stderrOf(err))
				require.Contains(t, r.logs.String(), `"removed a stale lock" path=`+lock)
			})
		})
	}
}

func TestRemovingALiveLockCorruptsTheRepository(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		v, gate := r.hold(r.command(r.dir, "checkout", "-f", "other"), r.gateSmudge)
		r.write(r.dir+"/.git/index.lock", "") // removed, and taken by the next git
		gate.Open()
		v.awaitAll()
		_, err := r.try(r.dir, "status")
		require.ErrorContains(t, err, "index file smaller than expected")
	})
}

// transact starts a git that holds refs/heads/held.lock, with no descriptor on
// it. The function that it returns commits the transaction.
func (r *rig) transact(cmd *exec.Cmd) (finish func()) {
	r.t.Helper()
	cmd.Args = append(cmd.Args, "update-ref", "--stdin")
	stdin, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(r.t, err)
	v := r.start(cmd)
	fmt.Fprint(stdin, "start\nupdate refs/heads/held HEAD\nprepare\n")
	replies := bufio.NewScanner(stdout)
	for range 2 {
		require.True(r.t, replies.Scan())
	}
	return func() {
		fmt.Fprint(stdin, "commit\n")
		require.NoError(r.t, stdin.Close())
		<-v.done
		require.NoError(r.t, v.err)
	}
}

func TestAGitWithoutTheLeaseIsSeenFromAnywhere(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		r.run(r.dir, "worktree", "add", "-q", "--detach", r.root+"/linked")
		require.NoError(t, os.Symlink(r.dir, r.root+"/alias"))
		require.NoError(t, os.Mkdir(r.dir+"/sub", 0o777))
		withEnv := func(cmd *exec.Cmd, env string) *exec.Cmd { cmd.Env = append(cmd.Env, env); return cmd }
		for name, cmd := range map[string]*exec.Cmd{
			"below the top":      r.command(r.dir + "/sub"),
			"in the git dir":     r.command(r.dir + "/.git"),
			"linked work tree":   r.command(r.root + "/linked"),
			"-C":                 r.command("/", "-C", r.dir),
			"--git-dir":          r.command("/", "--git-dir="+r.root+"/alias/.git"),
			"relative --git-dir": r.command(r.origin, "--git-dir", "../work/.git"),
			"GIT_DIR":            withEnv(r.command("/"), "GIT_DIR="+r.dir+"/.git"),
			"GIT_DIR, a gitfile": withEnv(r.command(r.root), "GIT_DIR=linked/.git"),
		} {
			t.Log(name)
			finish := r.transact(cmd)
			r.requireKept(r.open(reckless), r.dir+"/.git/refs/heads/held.lock", fmt.Sprint("git process ", cmd.Process.Pid))
			finish()
		}
	})
}

func TestOnlyGitsOfThisRepositoryBlockCleaning(t *testing.T) {
	r := oneGit(t)
	r.clone()
	for _, other := range []string{r.dir + "-2", r.dir + "/.terraform/modules/m"} {
		r.commit(other)
		defer r.transact(r.command(other))()
	}
	terraform := exec.Command("sh", "-c", `eval "$GATE"`)
	terraform.Dir = r.dir
	r.hold(terraform, func(gate *testkit.Gate) []string { return []string{"GATE=" + gate.Script()} })

	r.write(r.dir+"/.git/index.lock", "")
	report, err := r.open(Options{Exclusive: true}).Clean(t.Context())
	require.NoError(t, err)
	require.Len(t, report.Removed, 1, "%v", report.Kept)
}

// blindfold makes every other process invisible, as in another container.
func blindfold(repo *Repo) *Repo {
	repo.findGits = func(gitdir.Layout) gitproc.Snapshot { return gitproc.Snapshot{Visibility: proctable.Complete} }
	return repo
}

func TestTheLeaseProtectsAHiddenOrphan(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		lock := r.dir + "/.git/index.lock"
		v, gate := r.hold(r.runner(job{Commands: words("commit --allow-empty -aem text")}), r.gateEditor)
		require.NoError(t, v.cmd.Process.Kill())
		<-v.done
		repo := impatient(blindfold(r.open(reckless)))
		r.requireKept(repo, lock, "lease")
		_, err := repo.Git(t.Context(), "checkout", "other")
		require.ErrorContains(t, err, `git checkout: a lock file is in the way; kept "`+lock+`" as live`)

		// With the lease gone, a free new one must not pass for the orphan's end.
		require.NoError(t, os.Remove(r.dir+"/.git/"+leaseName))
		report, err := blindfold(r.open(Options{Exclusive: true})).Clean(t.Context())
		require.NoError(t, err)
		require.Empty(t, report.Removed)
		require.Contains(t, report.Kept[0].Reason, "the lease file was replaced")

		gate.Open()
		v.awaitAll()
		require.Equal(t, "text", r.run(r.dir, "log", "-1", "--format=%s"))
	})
}

func TestTheLeaseHoldsAcrossPIDNamespaces(t *testing.T) {
	unshare := []string{"--pid", "--fork", "--mount-proc"}
	if err := exec.Command("unshare", append(unshare, "true")...).Run(); err != nil {
		t.Skip("cannot make a PID namespace: ", err)
	}
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		v, _ := r.hold(r.runner(job{Commands: words("commit --allow-empty -aem text")}), r.gateEditor)
		require.NoError(t, v.cmd.Process.Kill())
		<-v.done
		cleanElsewhere := func() string {
			cleaner := testkit.Helper("cleaner", r.dir)
			out, err := exec.Command("unshare", append(slices.Clone(unshare), cleaner.Args...)...).CombinedOutput()
			require.NoError(t, err, "%s", out)
			return string(out)
		}
		require.Regexp(t, `^removed \[\] kept .*index.lock live .*lease`, cleanElsewhere())
		v.killAll()
		require.Regexp(t, `^removed .*index.lock stale .* kept \[\]`, cleanElsewhere())
	})
}

func playCleaner(args []string) int {
	repo, _ := Open(args[0], reckless)
	report, err := repo.Clean(context.Background())
	fmt.Println("removed", report.Removed, "kept", report.Kept, err)
	return 0
}

func TestAnotherUsersGitCountsForThatUsersLocks(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to run a cleaner as another user")
	}
	r := oneGit(t)
	r.clone()
	const nobody = 65534
	// A copy, since the test binary's own directory is closed to others.
	cleaner := testkit.Helper("cleaner", r.dir)
	copyTree(t, cleaner.Path, r.root+"/cleaner")
	cleaner.Path, cleaner.SysProcAttr = r.root+"/cleaner", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	require.NoError(t, exec.Command("chmod", "a+rx", r.root+"/..").Run())
	require.NoError(t, exec.Command("chmod", "-R", "a+rwX", r.root).Run())
	r.write(r.dir+"/.git/index.lock", "")
	require.NoError(t, os.Chown(r.dir+"/.git/index.lock", nobody, nobody))
	defer r.transact(r.command(r.dir))()

	out, err := cleaner.CombinedOutput()
	if os.IsPermission(err) {
		t.Skip("the temporary directory is closed to other users")
	}
	require.Regexp(t, `^removed .*index.lock stale .* kept .*held.lock live .*cannot be inspected`, string(out))
}

func TestALockTakenAfterTheVerdictSurvives(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		lock := r.dir + "/.git/refs/heads/held.lock"
		r.write(lock, r.run(r.dir, "rev-parse", "HEAD")+"\n") // the very size and content of the next
		// Blind, so that only the file's identity can save it.
		repo := blindfold(r.open(reckless))
		var finish func()
		repo.beforeRemoval = func() {
			require.NoError(t, os.Remove(lock))
			finish = r.transact(r.command(r.dir))
		}
		report, err := repo.Clean(t.Context())
		require.NoError(t, err)
		require.Empty(t, report.Removed)
		require.Equal(t, Live, report.Kept[0].Verdict)
		finish()
	})
}

func TestNothingIsRemovedUnderAReplacedLease(t *testing.T) {
	r := oneGit(t)
	r.clone()
	r.write(r.dir+"/.git/index.lock", "")
	repo := r.open(reckless)
	repo.beforeRemoval = func() { r.write(r.dir+"/.git/"+leaseName, "") }
	report, err := repo.Clean(t.Context())
	require.NoError(t, err)
	require.Empty(t, report.Removed)
	require.FileExists(t, r.dir+"/.git/index.lock")
}

func TestCleanersAtOnceRemoveEachLockOnce(t *testing.T) {
	r := oneGit(t)
	r.clone()
	const locks = 50
	for i := range locks {
		r.write(fmt.Sprintf("%s/.git/refs/heads/%d.lock", r.dir, i), "")
	}
	removed := make(chan Lock, 4*locks)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			report, err := r.open(reckless).Clean(t.Context())
			assert.NoError(t, err)
			for _, lock := range report.Removed {
				removed <- lock
			}
		})
	}
	group.Wait()
	require.Len(t, removed, locks)
}

func TestALockErrorWaitsForTheOtherCommand(t *testing.T) {
	r := oneGit(t)
	r.clone()
	v, gate := r.hold(r.runner(job{Commands: words("checkout -f other")}), r.gateSmudge)
	repo := r.open(Options{Retry: execx.Retry{Attempts: 2}})
	repo.patience, repo.log = testkit.Patience, onLog("waiting for other git commands", gate.Open)
	_, err := repo.Git(t.Context(), "checkout", "main")
	require.NoError(t, err)
	v.awaitAll()
	require.NoError(t, v.err)
	require.Equal(t, "1", r.read(r.dir+"/gated"))
}

func TestACredentialCacheDoesNotHoldTheLeaseForGood(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		r.startCredentialCacheBy(func(store *exec.Cmd) error { // by a command that is then killed
			cmd := exec.Command("sh", append([]string{"-c", `"$@"; kill -KILL $$`, "sh"}, store.Args...)...)
			cmd.Env, cmd.Stdin = store.Env, store.Stdin
			_, err := r.open(keeping).Run(t.Context(), cmd)
			require.ErrorContains(t, err, "killed")
			return nil
		})

		v, _ := r.hold(r.runner(job{Commands: words("checkout -f other")}), r.gateSmudge)
		v.killAll()
		_, err := r.open(Options{}).Git(t.Context(), "checkout", "-f", "other")
		require.NoError(t, err)

		r.write(r.dir+"/.git/index.lock", "") // no run explains it, so it takes the exclusive lease
		_, err = r.open(Options{Exclusive: true}).Git(t.Context(), "checkout", "-f", "main")
		require.NoError(t, err)
		require.Contains(t, r.logs.String(), "stopped a credential cache")
	})
}

// keeping are the options under which a command's daemons stay.
var keeping = Options{Exec: execx.Options{Leftovers: execx.Keep}}

func TestTheCredentialCacheOfAGoodCommandHoldsNothing(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		remembers := r.startCredentialCache()
		r.write(r.dir+"/.git/index.lock", "") // no run explains it, so it takes the exclusive lease
		report, err := r.open(Options{Exclusive: true}).Clean(t.Context())
		require.NoError(t, err)
		require.Len(t, report.Removed, 1)
		require.True(t, remembers(), "with the lease, it would have been stopped")
	})
}

func TestABackgroundJobOfAGoodCommandKeepsTheLease(t *testing.T) {
	r := oneGit(t)
	r.clone()
	gate, lock := testkit.TempGate(t), r.dir+"/.git/refs/heads/job.lock"
	r.startCredentialCacheBy(func(store *exec.Cmd) error {
		script := `"$@"; (: >` + lock + "; " + gate.Script() + ") >/dev/null 2>&1 &"
		cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, store.Args...)...)
		cmd.Env, cmd.Stdin = store.Env, store.Stdin
		_, err := r.open(keeping).Run(t.Context(), cmd)
		return err
	})
	require.NoError(t, gate.Await(t.Context()))
	r.requireKept(blindfold(r.open(reckless)), lock, "lease")

	// Yet it is no evidence that a later command is alive.
	v, _ := r.hold(r.runner(job{Commands: words("checkout -f other")}), r.gateSmudge)
	v.killAll()
	_, err := r.open(Options{}).Git(t.Context(), "checkout", "-f", "other")
	require.NoError(t, err)
	require.FileExists(t, lock)
}

func TestGitsThatComeAndGoElsewhereBlockNothing(t *testing.T) {
	r := oneGit(t)
	r.clone()
	layout, err := gitdir.Resolve(r.dir)
	require.NoError(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 100 {
			_, err := r.try(r.origin, "version")
			assert.NoError(t, err)
		}
	}()
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
			git, found := gitproc.Find(layout, r.git).MayHold(os.Geteuid())
			assert.False(t, found, git)
		}
	}
}

func TestALockThatAnyProgramHasOpenIsLive(t *testing.T) {
	r := oneGit(t)
	r.clone()
	lock := r.dir + "/.git/index.lock"
	v, _ := r.hold(exec.Command("sh", "-c", `exec 9>"$0"; eval "$GATE"`, lock), func(gate *testkit.Gate) []string { return []string{"GATE=" + gate.Script()} })
	repo := r.open(Options{Exclusive: true})
	r.requireKept(repo, lock, "has it open")
	v.killAll()
	report, err := repo.Clean(t.Context())
	require.NoError(t, err)
	require.Len(t, report.Removed, 1)
}
