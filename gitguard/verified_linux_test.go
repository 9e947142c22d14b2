package gitguard

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestACheckoutThatExitsZeroOverDamageIsAnError(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		whole := strings.Repeat("line\n", 1000)
		for i, damage := range []string{"truncate -s 4096 new", "truncate -s 5 changed", "rm new changed; echo 1 >changed", "echo 1 >dropped"} {
			r.origin, r.dir = fmt.Sprint(r.root, "/origin", i), fmt.Sprint(r.root, "/work", i)
			r.commit(r.origin, "changed", "1\n", "dropped", "1\n", "edited", "1")
			r.sync(r.source())
			r.write(r.dir+"/edited", "mine")
			commit := r.commit(r.origin, "new", whole, "changed", whole, "dropped", "")
			hook := r.script(r.dir+"/.git/hooks/post-checkout", damage) // what a full disk does
			require.ErrorContains(t, r.fails(r.source()), "did not write the whole commit", damage)

			require.NoError(t, os.Remove(hook))
			require.Equal(t, commit, r.sync(r.source()))
			require.Equal(t, map[string]string{"new": whole, "changed": whole, "edited": "mine"}, r.files(r.dir), damage)
		}
	})
}

func TestSubmodulesLoseNothingWithoutForce(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		src, _ := r.withSubmodules()
		sub, upstream := r.dir+"/libs/x.lock", r.origin+"/libs/x.lock"
		r.commit(r.root+"/lib", ".gitignore", "*.tfstate\n")
		r.run(upstream, "pull", "-q")
		before := r.commit(r.origin)
		r.sync(src)
		r.write(sub+"/env/terraform.tfstate", "mine")
		for _, change := range [][]string{{".gitignore", "", "env/terraform.tfstate", "theirs"}, {"env", "", "env", "a file"}} {
			r.commit(r.root+"/lib", change...)
			r.run(upstream, "pull", "-q")
			r.commit(r.origin)
			for _, src := range []Source{src, discarding(src)} {
				require.ErrorIs(t, r.fails(src), ErrLocalChanges)
				require.Equal(t, "mine", r.read(sub+"/env/terraform.tfstate"))
			}
		}
		require.NoError(t, os.RemoveAll(sub+"/env"))

		r.run(r.origin, "rm", "-qf", "libs/x.lock")
		for _, change := range [][]string{{"libs/x.lock/a", "theirs"}, {"libs", "", "libs/x.lock", "a file"}, {"libs", "", "libs", "a file"}} {
			back := src
			back.Rev = before
			r.syncTo(back, before)
			commit := r.commit(r.origin, change...)
			r.write(sub+"/inner/i", "mine")
			require.ErrorIs(t, r.fails(src), ErrLocalChanges)
			require.Equal(t, "mine", r.read(sub+"/inner/i"))
			r.write(sub+"/inner/i", "1")
			r.syncTo(src, commit)
		}
	})
}

func TestForceRefusesAHomeDirectory(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.write(r.dir+"/home/.ssh/key", "mine")
	for _, dir := range []string{r.dir + "/home", r.dir} {
		_, err := r.openAt(dir, Options{Env: []string{"HOME=" + r.dir + "/home"}}).Sync(t.Context(), forced(r.source()))
		require.ErrorContains(t, err, "home directory")
		require.Equal(t, map[string]string{"home/.ssh/key": "mine"}, r.files(r.dir))
	}
}

func TestARelativeCheckoutIsNotRepeated(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "0")
	r.clone()
	want := r.run(r.dir, "rev-parse", "HEAD~1")
	r.script(r.dir+"/.git/hooks/post-checkout", `rm "$0"; echo "The requested URL returned error: 503" >&2; exit 1`)
	_, err := r.open(Options{}).Git(t.Context(), "checkout", "HEAD~1")
	require.Error(t, err)
	require.Equal(t, want, r.run(r.dir, "rev-parse", "HEAD"))
}

func TestSyncInUnusualRepositories(t *testing.T) {
	for name, arrange := range map[string]func(r *rig){
		"refs stored elsewhere": func(r *rig) {
			require.NoError(r.t, os.Mkdir(r.root+"/refs", 0o777))
			clone := r.command(r.root, "clone", "-q", r.source().URL, r.dir)
			clone.Env = append(clone.Env, "GIT_REFERENCE_BACKEND=files://"+r.root+"/refs")
			require.NoError(r.t, clone.Run())
		},
		"a shallow remote": func(r *rig) {
			r.run(r.root, "clone", "-q", "--depth=1", r.source().URL, "shallow")
			r.origin = r.root + "/shallow"
		},
		"SHA-256 by default": func(r *rig) { r.configure("[init]\ndefaultObjectFormat=sha256\n") },
		"reftable by default, and a SHA-256 remote": func(r *rig) {
			r.origin = r.root + "/long"
			r.run(r.root, "init", "-q", "--object-format=sha256", r.origin)
			r.configure("[init]\ndefaultRefFormat=reftable\n")
		},
		"CRLF committed before its attribute": func(r *rig) {
			r.commit(r.origin, "main.tf", "a\r\n")
			r.write(r.origin+"/.gitattributes", "*.tf text\n")
			r.run(r.origin, "add", ".gitattributes")
			r.run(r.origin, "commit", "-qm", "text")
			r.sync(r.source())
			require.NoError(r.t, os.Chtimes(r.dir+"/main.tf", time.Time{}, time.Now().Add(-time.Hour)))
			r.run(r.origin, "add", "--renormalize", ".")
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachGit(t, func(_ *testing.T, r *rig) {
				r.commit(r.origin, "a", "1")
				r.commit(r.origin, "a", "2")
				arrange(r)
				r.syncTo(r.source(), r.commit(r.origin, "a", "3"))
				r.syncTo(r.source(), r.commit(r.origin, "a", "4"))
				require.NotContains(r.t, r.logs.events(), "repaired")
			})
		})
	}
}

// unprivilegedGit returns a git that heeds permissions, as root's does not.
func (r *rig) unprivilegedGit() string {
	if os.Geteuid() != 0 {
		return r.git
	}
	git := r.script(r.root+"/unprivileged", `exec setpriv --bounding-set=-dac_override `+r.git+` "$@"`)
	if exec.Command(git, "version").Run() != nil {
		r.t.Skip("cannot drop a capability")
	}
	return git
}

func TestDiscardRemovesADroppedFileFromAReadOnlyDirectory(t *testing.T) {
	for _, content := range []string{"1", "edited"} {
		t.Run(content, func(t *testing.T) {
			r := oneGit(t)
			r.commit(r.origin, "dir/old.tf", "1", "dir/kept.tf", "1", "gone/old.tf", "1")
			r.sync(r.source())
			commit := r.commit(r.origin, "dir/old.tf", "", "gone/old.tf", "")
			r.write(r.dir+"/dir/old.tf", content)
			r.write(r.dir+"/gone/old.tf", content)
			require.NoError(t, os.Chmod(r.dir+"/dir", 0o555))
			_, err := r.open(Options{Git: r.unprivilegedGit()}).Sync(t.Context(), discarding(r.source()))
			require.NoError(t, err)
			require.NoError(t, r.check(r.dir, commit))
			require.NoDirExists(t, r.dir+"/gone")
		})
	}
}

func TestForceClearsReadOnlyDirectories(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "dir/a", "1")
	r.sync(r.source())
	commit := r.commit(r.origin, "dir/a", "2")
	r.write(r.dir+"/cache/mod/go.mod", "x")
	require.NoError(t, exec.Command("chmod", "-R", "a-w", r.dir+"/cache", r.dir+"/dir").Run())
	git := r.unprivilegedGit()
	require.Error(t, exec.Command(git, "-C", r.dir, "clean", "-ffdx").Run(), "plain git")
	_, err := r.open(Options{Git: git}).Sync(t.Context(), forced(r.source()))
	require.NoError(t, err)
	require.NoError(t, r.check(r.dir, commit))
}

func TestAStoppedMergeDoesNotBlockTheNext(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		r.run(r.dir, "checkout", "-q", "other")
		r.commit(r.dir, "mine", "1", "edited", "1")
		r.write(r.dir+"/edited", "mine")
		gate := testkit.TempGate(t)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_ = gate.Await(ctx)
			cancel()
		}()
		_, err := r.open(Options{Env: r.gateEditor(gate), Exec: execx.Options{Signal: os.Kill}}).Git(ctx, "merge", "--edit", "main")
		require.ErrorIs(t, err, context.Canceled)
		_, err = r.open(Options{}).Git(t.Context(), "merge", "--no-edit", "main")
		require.NoError(t, err, stderrOf(err))
		require.Equal(t, "mine", r.read(r.dir+"/edited"))
	})
}

func TestCleanJudgesByWhatGitWouldDo(t *testing.T) {
	r := oneGit(t)
	r.clone()
	age := func(name, content string, by time.Duration) string {
		r.write(r.dir+"/"+name, content)
		require.NoError(t, os.Chtimes(r.dir+"/"+name, time.Time{}, time.Now().Add(-by)))
		return r.dir + "/" + name
	}
	removed := func(opts Options) []string {
		report, err := r.open(opts).Clean(t.Context())
		require.NoError(t, err)
		return paths(report.Removed)
	}
	pack := age(".git/objects/pack/tmp_pack_a", "", 20*time.Minute)
	age(".git/gc.pid", "1 another-host", 20*time.Minute)
	require.Empty(t, removed(Options{}))
	pid := age(".git/gc.pid", "1 another-host", 13*time.Hour)
	require.Equal(t, []string{pid, pack}, removed(Options{}))

	future := age(".git/index.lock", "", -365*24*time.Hour)
	r.write(r.dir+"/.git/objects/tmp_objdir-incoming-x/ab/cd", "")
	r.write(r.dir+"/.gitmodules.lock", "")
	require.Empty(t, removed(Options{}))
	require.Equal(t, []string{future, r.dir + "/.git/objects/tmp_objdir-incoming-x", r.dir + "/.gitmodules.lock"}, removed(Options{StaleAfter: time.Nanosecond}))
}

// startReader starts a guarded command that lasts until the function that it returns is called.
func (r *rig) startReader(args ...string) (end func()) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = r.env
	stdin, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(r.t, err)
	done := make(chan error, 1)
	go func() {
		_, err := r.open(Options{}).Run(r.t.Context(), cmd)
		done <- err
	}()
	fmt.Fprintln(stdin, "HEAD")
	_, err = stdout.Read(make([]byte, 200))
	require.NoError(r.t, err)
	return func() {
		require.NoError(r.t, stdin.Close())
		require.NoError(r.t, <-done)
	}
}

func TestAHiddenQueryInAPartialCloneKeepsItsPack(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[uploadpack]\nallowFilter=true\n")
		r.commit(r.origin, "top", "1", "far/f", "2")
		_, err := r.open(Options{Sparse: []string{"near"}}).Sync(t.Context(), r.source())
		require.NoError(t, err)
		trace := r.root + "/trace"
		_, err = r.open(Options{Env: []string{"GIT_TRACE=" + trace}}).Git(t.Context(), "show", "HEAD:far/f")
		require.NoError(t, err)
		require.Contains(t, r.read(trace), "index-pack", "a query fetches what is missing")

		endQuery := r.startReader(r.git, "cat-file", "--batch-check")
		pack, index := r.dir+"/.git/objects/pack/tmp_pack_lazy", r.dir+"/.git/index.lock"
		dying := r.script(r.root+"/dying", "test $1 = checkout || exit 0; : >"+pack+"; : >"+index+"; kill -9 $$") // as if the query wrote the pack meanwhile
		_, err = blindfold(r.open(Options{Git: dying})).Git(t.Context(), "checkout")
		require.Error(t, err)
		require.FileExists(t, pack)
		require.NoFileExists(t, index)

		endQuery()
		_, err = r.open(Options{}).Clean(t.Context())
		require.NoError(t, err)
		require.NoFileExists(t, pack)
	})
}

func TestABusyRepositoryHeals(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1", "gated", "1")
		r.sync(r.source())
		script := []string{"sh", "-c", r.git + " cat-file --batch-check"}
		defer r.startReader(r.git, "cat-file", "--batch-check")()
		endEarlier := r.startReader(script...)
		commit := r.commit(r.origin, "a", "2", "gated", "2")
		r.killDuringCheckout(r.source())
		defer r.startReader(script...)()

		// A script that was running when the lock appeared may have made it.
		r.requireKept(r.open(reckless), r.dir+"/.git/index.lock", "is using the repository")
		r.requireKept(blindfold(r.open(reckless)), r.dir+"/.git/index.lock", "lease")
		endEarlier()
		r.syncTo(r.source(), commit)
		records, err := os.ReadDir(r.dir + "/.git/procsafe.lease.runs")
		require.NoError(t, err)
		require.Len(t, records, 1, "only the running script's")
	})
}
