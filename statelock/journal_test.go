//go:build unix

package statelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

func TestRunIsJournaledBeforeItStarts(t *testing.T) {
	f := newFake(t)
	f.write("body", "cat "+testkit.ShellQuote(f.journal)+"/states/*/runs.json >seen")
	_, err := f.run(Options{}, "init", "-backend-config=token=hunter2")
	require.NoError(t, err)
	seen, err := os.ReadFile(f.path("seen"))
	require.NoError(t, err)
	require.Contains(t, string(seen), `"command":"init"`)
	require.NotContains(t, string(seen), "hunter2")
}

func TestRecordStopsBeingEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		later    []string
		evidence bool
	}{
		"a later plan":         {[]string{"plan"}, false},
		"a plan with changes":  {[]string{"plan", "-detailed-exitcode"}, false},
		"init takes no lock":   {[]string{"init"}, true},
		"nor does -lock=false": {[]string{"plan", "-lock=false"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			lock := f.killedPlan()
			f.remove("lock")
			f.write("body", `rm body; [ "$2" = -detailed-exitcode ] && exit 2`)
			_, _ = f.run(Options{}, c.later...)
			f.lock("again", lock.Created)
			if c.evidence {
				f.recovers(Options{Policy: autoPolicy})
				f.lock("once more", lock.Created)
			}
			f.refuses(Options{Policy: autoPolicy}, "no run in the journal fits")
		})
	}
}

func TestLockOutsideTheDeadRunIsKept(t *testing.T) {
	f := newFake(t)
	before := time.Now()
	lock := f.killedPlan()
	for _, created := range []time.Time{before, time.Now(), before.Truncate(time.Second), {}} {
		f.lock("other", created)
		f.refuses(Options{Policy: autoPolicy}, "nothing proves")
	}
	lock.Operation = "OperationTypeApply"
	f.write("lock", lockError(lock))
	f.refuses(Options{Policy: Policy{ForceUnlock: Auto, AfterApply: true}}, "nothing proves")
}

func TestDamagedJournalIsNoEvidence(t *testing.T) {
	each := func(pattern string, damage func(string) error) func(*fake) {
		return func(f *fake) {
			for _, file := range append(f.journalFiles(pattern), filepath.Join(f.journal, "format.json")) {
				require.NoError(f.t, damage(file))
			}
		}
	}
	for name, damage := range map[string]func(*fake){
		"lost":            func(f *fake) { require.NoError(f.t, os.RemoveAll(f.journal)) },
		"empty":           each("*", func(file string) error { return os.Truncate(file, 0) }),
		"torn":            each("*", func(file string) error { return os.Truncate(file, 40) }),
		"without a field": each("runs.json", func(file string) error { return os.WriteFile(file, []byte(`{"version":1,"runs":[{}]}`), 0o600) }),
		"lock files gone": each("*.lock", os.Remove),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.killedPlan()
			guard := f.open(Options{Policy: autoPolicy})
			damage(f)
			_, err := guard.Run(t.Context(), "state", f.command("plan"))
			require.ErrorContains(t, err, "nothing proves")
			f.recovers(Options{Policy: solePolicy})
		})
	}
}

func TestRunKeepsLittleOfAHugeOutput(t *testing.T) {
	testkit.Slow(t)
	f := &fake{t: t, dir: t.TempDir(), journal: t.TempDir()} // not parallel: it measures the heap
	f.write("error", lockError(Info{ID: "late"}))
	f.write("tool", "#!/bin/sh\nhead -c 100000000 /dev/zero >&2; cat error >&2; exit 1")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	report, _ := f.run(Options{}, "plan")
	runtime.ReadMemStats(&after)
	require.Equal(t, "late", report.Lock.ID)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(10<<20))
}

func TestJournalDoesNotGrow(t *testing.T) {
	testkit.Slow(t)
	f := newFake(t)
	guard := f.open(Options{})
	size := func(runs int) (total int64) {
		for range runs {
			_, _ = guard.RunFunc(t.Context(), "state", Workspace{Dir: f.dir}, func(context.Context) error { return errors.New("crash") })
		}
		for _, file := range f.journalFiles("*") {
			info, err := os.Stat(file)
			require.NoError(t, err)
			total += info.Size()
		}
		return total
	}
	require.InEpsilon(t, size(40), size(40), 0.05)
}

func TestDaemonOfAnOldRunDoesNotProtectLaterLocks(t *testing.T) {
	testkit.Slow(t)
	f := newFake(t)
	gate := testkit.TempGate(t)
	f.write("body", "rm body; sh -c "+testkit.ShellQuote(gate.Script())+" >/dev/null 2>&1 & kill -KILL $$")
	_, err := f.run(Options{Exec: execx.Options{Leftovers: execx.Keep}}, "plan")
	require.Error(t, err)
	require.NoError(t, gate.Await(t.Context()))
	f.lock("its own", time.Now())
	f.refuses(Options{Policy: solePolicy}, "the holder is alive")

	f.remove("lock")
	_, err = f.run(Options{}, "plan")
	require.NoError(t, err)
	f.killedPlan()
	f.recovers(Options{Policy: autoPolicy})
}

func TestOnlyARunThatEndedInGoodOrderDisownsItsDaemon(t *testing.T) {
	testkit.Slow(t)
	const releaseFailed = "echo 'Error: Error releasing the state lock' >&2; "
	for name, c := range map[string]struct {
		end     string
		disowns bool
	}{
		"success":          {"exit 0", true},
		"error":            {"echo 'Error: Invalid value' >&2; exit 1", true},
		"release failed":   {releaseFailed + "exit 1", true},
		"killed":           {releaseFailed + "kill -KILL $$", false},
		"tool was killed":  {"exit 137", false},
		"unexplained exit": {"exit 1", false},
		"abrupt":           {"echo 'Two interrupts received. Exiting immediately.' >&2; " + releaseFailed + "exit 1", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.leaveDaemon(c.end)
			_, _ = f.run(Options{Exec: execx.Options{Leftovers: execx.Keep}}, "plan")
			answer, err := alive.Ask(f.journalFiles("run-0.lock")[0])
			require.NoError(t, err)
			require.Equal(t, c.disowns, answer == alive.Gone)
			f.killedPlan()
			if c.disowns {
				f.recovers(Options{Policy: autoPolicy})
			} else {
				f.refuses(Options{Policy: solePolicy}, "the holder is alive")
			}
		})
	}
}

func TestALockThatARunCouldNotReleaseIsRecoveredBesideItsDaemon(t *testing.T) {
	f := newFake(t)
	f.leaveDaemon("echo 'Error: Error releasing the state lock' >&2; exit 1")
	report, _ := f.run(Options{Exec: execx.Options{Leftovers: execx.Keep, OnStart: func(int) {
		f.write("its own", lockError(Info{ID: "x", Operation: planOperation, Who: (&launch{}).who()[0], Created: time.Now().UTC()}))
	}}}, "plan")
	require.True(t, report.ReleaseFailed)
	require.NoError(t, os.Rename(f.path("its own"), f.path("lock")))
	f.recovers(Options{Policy: autoPolicy})
}

func TestWhoMayHoldTheLockIsNotDisowned(t *testing.T) {
	failed := ending{started: true, exited: true, err: errors.New("exit status 1"), result: execx.Result{ExitCode: 1}}
	failed.found.LockFailed = true
	repeated, survived, plan := failed, failed, journal.Run{Command: "plan"}
	repeated.repeated, survived.result.Survivors = true, true
	require.True(t, failed.leftOnlyDaemons(&launch{}, plan))
	require.False(t, failed.leftOnlyDaemons(&launch{}, journal.Run{}), "a script")
	require.False(t, repeated.leftOnlyDaemons(&launch{}, plan))
	require.False(t, survived.leftOnlyDaemons(&launch{}, plan))
}

// leaveDaemon makes the next run start a process that lasts as long as the test,
// and then end so.
func (f *fake) leaveDaemon(end string) {
	daemon := testkit.ShellQuote("echo >ready; " + testkit.TempGate(f.t).Script())
	f.write("body", "rm body; mkfifo ready; sh -c "+daemon+" >/dev/null 2>&1 & read _ <ready; "+end)
}

func TestHeartbeatKeepsTheRecordFresh(t *testing.T) {
	f := newFake(t)
	c, err := f.open(Options{}).newCall(t.Context(), "state")
	require.NoError(t, err)
	long := time.Now().Add(-time.Hour)
	ctx, stop := context.WithCancel(t.Context())
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stop()
	beating.Go(func() { c.beat(ctx, journal.Run{ID: "x", Started: long, Seen: long}, time.Millisecond) })

	require.Eventually(t, func() bool {
		ledger, err := c.state.Lock(ctx)
		if err != nil {
			return false
		}
		defer ledger.Close()
		return len(ledger.Runs) == 1 && ledger.Runs[0].Seen.After(long)
	}, testkit.Patience, time.Millisecond)
}
