//go:build unix

package statelock

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
)

const lockTitle = "Error: Error acquiring the state lock\n\nError message: "

func TestABackendsFailureIsNoLock(t *testing.T) {
	f := newFake(t)
	for _, message := range []string{
		"operation error S3: PutObject, https response error StatusCode: 403, api error AccessDenied",
		`writing "gs://b/default.tflock" failed: googleapi: Error 403: Forbidden`,
		"Unexpected response code: 500 (No cluster leader)",
	} {
		f.write("lock", lockTitle+message)
		report, err := f.run(Options{Policy: solePolicy}, "plan")
		require.ErrorAs(t, err, new(*exec.ExitError))
		require.NotErrorIs(t, err, ErrLocked, message)
		require.Zero(t, report.Lock)
	}
	require.Len(t, f.calls(), 3)
}

func TestALockThatWasJustFreedMeansOneMoreStart(t *testing.T) {
	f := newFake(t)
	for _, message := range []string{
		"2 errors occurred:\n* ConditionalCheckFailedException: The conditional request failed\n* unexpected end of JSON input",
		`writing "gs://b/default.tflock" failed: googleapi: Error 412: conditionNotMet` + "\n* storage: object doesn't\nexist",
	} {
		f.write("output", lockTitle+message)
		f.write("body", "cat output >&2; rm body; exit 1")
		_, err := f.run(Options{}, "plan")
		require.NoError(t, err)
	}
	f.write("body", "cat output >&2; exit 1")
	_, err := f.run(Options{}, "plan")
	require.ErrorIs(t, err, ErrLocked)
	require.Len(t, f.calls(), 6)
}

func TestALockErrorWithoutItsTitle(t *testing.T) {
	_, block, _ := strings.Cut(lockError(Info{ID: "17", Who: "a@h"}), "Lock Info:")
	for _, title := range []string{
		`Error: Error loading state: writing "gs://b/default.tflock" failed: googleapi: Error 412`,
		"Error: Failed to get existing workspaces: failed to lock oci state: 412",
		"Error: Error loading state: Failed to lock OSS state: OTSConditionCheckFail",
	} {
		lock, locked := Parse(title + "\nLock Info:" + block)
		require.True(t, locked, title)
		require.Equal(t, "17", lock.ID)
	}
	_, locked := Parse("Error: Error loading state: 403")
	require.False(t, locked)
}

func TestOnGCSTheDetailsMayBeAnEarlierHolders(t *testing.T) {
	f := newFake(t)
	f.useBackend("gcs")
	mixed := f.killedPlan()
	mixed.ID = "1700000002"
	f.write("output", lockError(mixed))
	f.write("next", lockError(Info{ID: mixed.ID, Operation: planOperation, Who: "alive@elsewhere", Created: time.Now()}))
	f.remove("lock")
	f.write("body", "cat output >&2; mv next lock; exit 1")
	f.refuses(Options{Policy: autoPolicy}, "alive@elsewhere")

	f.remove("body")
	f.remove("lock")
	f.killedPlan()
	f.recovers(Options{Policy: autoPolicy})
}

func TestAnUnreadableJournalIsNeitherEmptyNorRewritten(t *testing.T) {
	f := newFake(t)
	f.killedPlan()
	for _, file := range append(f.journalFiles("runs.json"), f.journal+"/format.json") {
		guard := f.open(Options{Policy: solePolicy})
		require.NoError(t, errors.Join(os.Rename(file, file+".away"), os.Symlink(file, file)))
		_, err := guard.Run(t.Context(), "state", f.command("plan"))
		require.ErrorIs(t, err, syscall.ELOOP)
		require.FileExists(t, f.path("lock"))
		require.NoError(t, os.Rename(file+".away", file))
	}
	f.recovers(Options{Policy: autoPolicy})
}

func TestKillEndsTheContextOfRunFunc(t *testing.T) {
	f := newFake(t)
	kill := make(chan struct{})
	_, err := f.open(Options{Exec: execx.Options{Kill: kill}}).RunFunc(t.Context(), "state", Workspace{Dir: f.dir}, func(ctx context.Context) error {
		close(kill)
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
}

func TestAReleaseWithNoEffectIsNone(t *testing.T) {
	f := newFake(t)
	f.useBackend("http")
	f.killedPlan()
	f.write("unlock", "exit 0")
	f.refuses(Options{Policy: Policy{ForceUnlock: Auto, AllowRacy: true}}, "Options.Unlock")
}

func TestS3WithBothLocksFailsAfterReleasing(t *testing.T) {
	f := newFake(t)
	f.write(".terraform/terraform.tfstate", `{"backend":{"type":"s3","config":{"bucket":"b","key":"k","use_lockfile":true,"dynamodb_table":"t"}}}`)
	f.killedPlan()
	f.write("unlock", "rm lock; exit 1")
	_, err := f.run(Options{Policy: Policy{ForceUnlock: Auto, AllowRacy: true}}, "plan")
	require.NoError(t, err)
}

func TestAnUnsavedStateBlocksOnlyItsOwn(t *testing.T) {
	f := newFake(t)
	guard := f.open(Options{})
	run := func(state string, in *fake) error {
		_, err := guard.Run(t.Context(), state, in.command("apply"))
		return err
	}
	other := &fake{t: t, dir: t.TempDir()}
	other.write("tool", fakeScript)
	other.write("errored.tfstate", "committed in a pull request")
	require.NoError(t, run("state", other), "no guarded run wrote it")
	require.NoError(t, run("state", f))

	f.write("body", "rm body; mkdir -p .terragrunt-cache/a/b/root; echo precious >.terragrunt-cache/a/b/root/errored.tfstate; exit 1")
	require.ErrorIs(t, run("state", f), ErrUnsavedState)
	require.NoError(t, run("staging", f))
	require.Len(t, f.resolve(nil), 2)
	require.NoError(t, errors.Join(run("state", f), run("staging", f), run("state", other)))

	entries, err := guard.Audit(t.Context())
	require.NoError(t, err)
	var events []Event
	for _, entry := range entries {
		events = append(events, entry.Event)
	}
	require.Equal(t, []Event{EventBlocked, EventResolved, EventResolved}, events)
}

func TestStatesAndPrune(t *testing.T) {
	f := newFake(t)
	guard := f.open(Options{})
	states := func() []State {
		states, err := guard.States(t.Context())
		require.NoError(t, err)
		return states
	}
	prune := func(opts PruneOptions) []string {
		keys, err := guard.Prune(t.Context(), opts)
		require.NoError(t, err)
		return keys
	}
	var lock Info
	f.during(func() {
		lock = f.lock("dead", time.Now())
		require.Equal(t, "plan", states()[0].Running[0].Command)
		require.Empty(t, prune(PruneOptions{UnusedFor: 1}))
	}, "plan")
	f.refuses(Options{}, "ForceUnlock")
	refused := states()[0].Refused
	require.Equal(t, Refusal{Time: refused.Time, Lock: lock, Reason: refused.Reason, Dir: f.dir, DataDir: f.path(".terraform"), Workspace: "default", Backend: "kubernetes", Tool: f.path("tool"), Holder: Gone, Releasable: true, Recorded: true}, *refused)
	require.Empty(t, prune(PruneOptions{UnusedFor: 1}), "the record proves that the holder is dead")

	f.recovers(Options{Policy: autoPolicy})
	require.Nil(t, states()[0].Refused)
	require.Zero(t, states()[0].LastRun.ExitCode)
	f.write("body", "rm body; echo precious >errored.tfstate; exit 1")
	_, err := guard.Run(t.Context(), "unsaved", f.command("apply"))
	require.ErrorIs(t, err, ErrUnsavedState)
	require.Empty(t, prune(PruneOptions{UnusedFor: time.Hour}))
	require.Equal(t, []string{"state"}, prune(PruneOptions{UnusedFor: 1, DryRun: true}))
	require.Equal(t, []string{"state"}, prune(PruneOptions{UnusedFor: 1}))
	require.Len(t, f.journalFiles(""), 1)
	require.FileExists(t, states()[0].Unsaved[0].Path)
}

func TestUnlockWithNoRunBeforeIt(t *testing.T) {
	f := newFake(t)
	var released []string
	opts := Options{Policy: solePolicy, AtomicUnlock: true, Unlock: func(_ context.Context, lock Info) error {
		released = append(released, lock.ID)
		return nil
	}}
	var lock Info
	f.during(func() {
		lock = f.lock("dead", time.Now())
		for _, known := range []Info{lock, {ID: lock.ID}} {
			_, err := f.open(opts).Unlock(t.Context(), "state", known, Workspace{})
			require.ErrorContains(t, err, "the holder is alive")
		}
	}, "plan")
	opts.Policy, opts.AtomicUnlock = autoPolicy, false
	_, err := f.open(opts).Unlock(t.Context(), "state", lock, Workspace{})
	require.ErrorContains(t, err, "AllowRacy")
	require.Empty(t, released)

	opts.AtomicUnlock = true
	report, err := f.open(opts).Unlock(t.Context(), "state", Info{ID: lock.ID}, Workspace{})
	require.NoError(t, err)
	require.True(t, report.Unlocked)
	require.Equal(t, []string{"dead"}, released)
	_, err = Open(f.journal, Options{AtomicUnlock: true})
	require.ErrorContains(t, err, "Options.Unlock")
}
