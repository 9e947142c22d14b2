//go:build unix

package statelock

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestDeadRunsLockIsAuditedThenReleased(t *testing.T) {
	f := newFake(t)
	lock := f.killedPlan()
	f.refuses(Options{}, `set it to "auto"`)
	f.write("unlock", "cp "+testkit.ShellQuote(filepath.Join(f.journal, "audit.jsonl"))+" audit-then")

	report := f.recovers(Options{Policy: autoPolicy})

	require.Equal(t, lock, report.Lock)
	require.Equal(t, []string{"[plan]", "[plan]", "[plan]", "[force-unlock][-force][dead]", "[plan]"}, f.calls())
	then, err := os.ReadFile(f.path("audit-then"))
	require.NoError(t, err)
	require.Contains(t, string(then), `"unlock":true`)
	entries := f.audit()
	require.Len(t, entries, 3)
	require.False(t, entries[0].Unlock)
	require.Equal(t, string(EventReleased), entries[2].Event)
	require.Equal(t, []string{"state", "dead", lock.Who, "kubernetes", "gone"},
		[]string{entries[1].State, entries[1].Lock.ID, entries[1].Lock.Who, entries[1].Evidence.Backend, entries[1].Evidence.Holder})
	f.hasNoRecords()
}

func TestLiveRunIsAliveWhateverElseSays(t *testing.T) {
	f := newFake(t)
	gone := func(context.Context, Info) (Verdict, error) { return Gone, nil }
	f.during(func() {
		f.write("lock", lockError(Info{ID: "live", Who: "renamed@container", Created: time.Now()}))
		f.refuses(Options{Policy: solePolicy, Liveness: gone}, "the holder is alive")
		f.refuses(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: "live"}}, "the holder is alive")
	}, "apply")
}

func TestLiveRunIsAliveUnderAnotherAddress(t *testing.T) {
	f := newFake(t)
	f.write(".terraform/terraform.tfstate", `{"backend":{"type":"http","config":{"address":"http://name/a"}}}`)
	f.during(func() {
		f.write(".terraform/terraform.tfstate", `{"backend":{"type":"http","config":{"address":"http://alias/a"}}}`)
		f.write("lock", lockError(Info{ID: "live", Who: "renamed@container", Created: time.Now()}))
		f.refuses(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: "live", AllowRacy: true}}, "the holder is alive")
	}, "plan")
}

// The other runner has the same Who and a journal of its own, and is out of sight.
func TestRunThatLosesARaceOnKubernetesDoesNotClaimTheLock(t *testing.T) {
	f := newFake(t)
	opts := Options{Policy: autoPolicy, Tool: f.path("tool")}
	output := sync.OnceValue(func() string { return lockError(f.lock("theirs", time.Now())) })
	starts := 0
	_, err := f.open(opts).RunFunc(t.Context(), "state", Workspace{Dir: f.dir}, func(context.Context) error {
		starts++
		return errors.New(output())
	})
	require.ErrorContains(t, err, "nothing proves")
	require.Equal(t, 1, starts)
	f.refuses(opts, "nothing proves")
}

func TestYesTakesTwoStartsAndARefusalOne(t *testing.T) {
	f := newFake(t)
	f.write("lock", sample(t, "terraform-1.15.5-kubernetes-color"))
	const id = "64884152-e75a-c0ab-6e14-a7afc8541826"
	f.refuses(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: "other"}}, "names another lock")
	f.refuses(Options{Policy: autoPolicy}, "nothing proves")
	require.True(t, f.recovers(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: id}}).StateMayBeIncomplete)
	require.Equal(t, []string{"[plan]", "[plan]", "[plan]", "[force-unlock][-force][" + id + "]", "[plan]"}, f.calls())
}

func TestGuardTakesAnUnnamedOperationForAnApply(t *testing.T) {
	f := newFake(t)
	f.write("lock", lockError(Info{ID: "x"}))
	f.refuses(Options{Policy: Policy{ForceUnlock: Auto, SoleUser: true}}, "AfterApply")
	require.True(t, f.recovers(Options{Policy: solePolicy}).StateMayBeIncomplete)
}

func TestDaemonOfForceUnlockDoesNotKeepRunsOut(t *testing.T) {
	f := newFake(t)
	setsid, err := exec.LookPath("setsid")
	if err != nil {
		t.Skip("it needs setsid to start a daemon")
	}
	f.killedPlan()
	daemon := testkit.TempGate(t)
	f.write("unlock", "mkfifo detached; "+setsid+" sh -c "+testkit.ShellQuote("echo >detached; "+daemon.Script())+
		" >/dev/null 2>&1 & read _ <detached")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience/2)
	defer cancel()
	report, err := f.open(Options{Policy: autoPolicy}).Run(ctx, "state", f.command("plan"))
	require.NoError(t, err)
	require.True(t, report.Unlocked)
	require.NoError(t, daemon.Await(ctx))
}

func TestLiveness(t *testing.T) {
	f := newFake(t)
	says := func(verdict Verdict, err error) func(context.Context, Info) (Verdict, error) {
		return func(context.Context, Info) (Verdict, error) { return verdict, err }
	}
	f.killedPlan()
	f.refuses(Options{Policy: solePolicy, Liveness: says(Alive, nil)}, "Liveness says alive")
	f.refuses(Options{Policy: solePolicy, Liveness: says(Gone, errors.New("503"))}, "could not be checked: 503")
	f.recovers(Options{Policy: autoPolicy, Liveness: says(Unknown, nil)})

	f.lock("unjournaled", time.Now().Add(-time.Hour))
	f.recovers(Options{Policy: autoPolicy, Liveness: says(Gone, nil)})
}

func TestReleasesAtMostOnce(t *testing.T) {
	f := newFake(t)
	f.lock("second", time.Now().Add(-time.Hour))
	require.NoError(t, os.Rename(f.path("lock"), f.path("next")))
	f.lock("first", time.Now().Add(-time.Hour))
	f.write("unlock", "mv next lock; exit")

	report, err := f.run(Options{Policy: solePolicy}, "plan")

	var locked *Error
	require.ErrorAs(t, err, &locked)
	require.Equal(t, []string{"first", "second"}, []string{report.Lock.ID, locked.Lock.ID})
	require.True(t, report.Unlocked)
	require.Len(t, f.calls(), 3)
	require.Contains(t, f.audit()[2].Reason, "already released a lock")
}

func TestLockThatKeepsChangingIsKept(t *testing.T) {
	f := newFake(t)
	starts := 0
	_, err := f.open(Options{Policy: solePolicy, Tool: f.path("tool")}).RunFunc(t.Context(), "state", Workspace{Dir: f.dir},
		func(context.Context) error {
			starts++
			return errors.New(lockError(f.lock(strings.Repeat("x", starts), time.Now())))
		})
	require.ErrorContains(t, err, "keeps changing hands")
	require.Equal(t, maxStarts, starts)
	require.Empty(t, f.calls())
}

func TestNothingIsReleasedWithoutTheAuditLog(t *testing.T) {
	f := newFake(t)
	f.killedPlan()
	log := filepath.Join(f.journal, "audit.jsonl")
	require.NoError(t, os.Mkdir(log, 0o700))
	f.refuses(Options{Policy: autoPolicy}, "until the audit log can be written")

	require.NoError(t, os.Remove(log))
	require.NoError(t, os.WriteFile(log, []byte(`{"torn":`), 0o600))
	f.recovers(Options{Policy: autoPolicy})
	require.Len(t, f.audit(), 2)
}

func TestFailedReleaseKeepsSecretsOutOfErrorsAndLogs(t *testing.T) {
	f := newFake(t)
	lock := f.killedPlan()
	lock.Info = "hunter2"
	f.write("lock", "hunter2"+lockError(lock))
	f.write("unlock", "echo hunter2; exit 1")
	var log bytes.Buffer

	report, err := f.run(Options{Policy: autoPolicy, Logger: slog.New(slog.NewTextHandler(&log, nil))}, "plan", "-var=x=hunter2")

	var locked *Error
	require.ErrorAs(t, err, &locked)
	require.ErrorAs(t, err, new(*exec.ExitError))
	require.Equal(t, "hunter2\n", locked.Output)
	require.False(t, report.Unlocked)
	require.Equal(t, string(EventReleaseFailed), f.audit()[1].Event)
	audit, _ := os.ReadFile(filepath.Join(f.journal, "audit.jsonl"))
	require.Contains(t, log.String(), "could not release the state lock")
	require.NotContains(t, err.Error()+log.String()+string(audit), "hunter2")

	f.remove("unlock")
	f.recovers(Options{Policy: autoPolicy})
}

func TestIDIsNeverAFlag(t *testing.T) {
	f := newFake(t)
	f.lock("-version", time.Now().Add(-time.Hour))
	f.refuses(Options{Policy: solePolicy}, "as an option")
	f.lock("-chdir=$(x)", time.Now().Add(-time.Hour))
	f.recovers(Options{Policy: solePolicy})
	require.Contains(t, f.calls(), "[force-unlock][-force][--][-chdir=$(x)]")
}

func TestWrapperNeedsTool(t *testing.T) {
	f := newFake(t)
	f.lock("x", time.Now().Add(-time.Hour))
	wrapped := func() *exec.Cmd {
		cmd := exec.Command("sh", "-c", "sh tool plan")
		cmd.Dir = f.dir
		return cmd
	}
	_, err := f.open(Options{Policy: solePolicy}).Run(t.Context(), "state", wrapped)
	require.ErrorContains(t, err, "set Options.Tool")
	_, err = f.open(Options{Policy: solePolicy, Tool: f.path("tool")}).Run(t.Context(), "state", wrapped)
	require.NoError(t, err)
}

func TestBackendComesFromTheDirectory(t *testing.T) {
	f := newFake(t)
	f.killedPlan()
	for kind, phrase := range map[string]string{"s3": "AllowRacy", "": "the backend is unknown", "consul": "frees any holder"} {
		f.useBackend(kind)
		f.refuses(Options{Policy: solePolicy}, phrase)
	}
}

func TestRunThatDidWorkIsNeverRepeated(t *testing.T) {
	f := newFake(t)
	f.write("error", lockError(Info{ID: "quoted"}))
	for _, body := range []string{
		"echo 'x.y: Creating...'; cat error >&2; exit 1",
		"cat error; echo 'Error: Invalid value' >&2; exit 1",
		"cat error >&2",
	} {
		f.write("body", body)
		report, err := f.run(Options{Policy: solePolicy}, "apply")
		require.NotErrorIs(t, err, ErrLocked)
		require.Zero(t, report.Lock)
	}
	require.Len(t, f.calls(), 3)
}

func TestFinishedApplyNeedsNoAfterApply(t *testing.T) {
	const failed = "Error: Error releasing the state lock\n\nError message: Put \"https://k8s/namespaces/a/leases/lock\": EOF"
	for output, complete := range map[string]bool{failed: true, "Two interrupts received. Exiting immediately.\n" + failed: false} {
		t.Run("", func(t *testing.T) {
			f := newFake(t)
			opts := Options{Policy: autoPolicy, Tool: f.path("tool")}
			report, _ := f.open(opts).RunFunc(t.Context(), "state", Workspace{Dir: f.dir}, func(context.Context) error {
				f.write("lock", strings.Replace(lockError(f.lock("x", time.Now())), "TypePlan", "TypeApply", 1))
				return errors.New(output)
			})
			require.True(t, report.ReleaseFailed)
			if complete {
				require.False(t, f.recovers(opts).StateMayBeIncomplete)
			} else {
				f.refuses(opts, "AfterApply")
			}
		})
	}
}

func TestBadInputStartsNothing(t *testing.T) {
	f := newFake(t)
	_, err := Open(f.journal, Options{Policy: Policy{ForceUnlock: Yes}})
	require.ErrorContains(t, err, "needs a lock identifier")
	_, err = Open("", Options{})
	require.ErrorContains(t, err, "journal directory")
	_, err = Open(f.path("tool"), Options{})
	require.ErrorContains(t, err, "not a directory")

	guard := f.open(Options{Policy: autoPolicy})
	_, err = guard.Run(t.Context(), "", f.command("plan"))
	require.ErrorContains(t, err, "key is empty")
	_, err = guard.Run(t.Context(), "state", func() *exec.Cmd { return nil })
	require.ErrorContains(t, err, "returned nil")
	_, err = guard.RunFunc(t.Context(), "state", Workspace{}, func(context.Context) error { return nil })
	require.ErrorContains(t, err, "Options.Tool")
	report, err := guard.Run(t.Context(), "../../any\x00text", func() *exec.Cmd { return exec.Command(f.path("missing")) })
	require.ErrorIs(t, err, os.ErrNotExist)
	require.Equal(t, -1, report.Result.ExitCode)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	report, err = guard.Run(ended, "state", f.command("plan"))
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, report.Result.Canceled)

	require.Empty(t, f.calls())
	f.hasNoRecords()
}

func TestForceUnlockKeepsRunsOutEvenIfItsRunnerDies(t *testing.T) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("it needs /proc to see a descriptor")
	}
	f := newFake(t)
	f.killedPlan()
	f.write("unlock", "ls -l /proc/$$/fd | grep -q '/gate.lock$' || exit 1")
	f.recovers(Options{Policy: autoPolicy})
}
