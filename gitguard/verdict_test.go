package gitguard

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
)

func minute(n int) time.Time { return time.Date(2026, 1, 1, 0, n, 0, 0, time.UTC) }

// A lock of user 1 from minute 10, judged by user 1 at minute 20.
func plainCase() (evidence, leftover) {
	return evidence{gits: gitproc.Snapshot{Visibility: proctable.Complete, Self: 1}, now: minute(20), staleAfter: defaultStaleAfter},
		leftover{gitdir.Leftover{Path: "/r/index.lock"}, disk.Stamp{Owner: 1, Modified: minute(10), Born: minute(10)}}
}

func ran(outcome runlog.Outcome, from, to int) []runlog.Run {
	run := runlog.Run{Repo: "/r", Outcome: outcome, Started: minute(from)}
	if to > 0 {
		run.Ended = minute(to)
	}
	return []runlog.Run{run}
}

func TestVerdicts(t *testing.T) {
	type E = *evidence
	type S = *leftover
	for name, c := range map[string]struct {
		change func(E, S)
		want   Verdict
	}{
		"no evidence":             {func(E, S) {}, Unknown},
		"exclusive":               {func(e E, _ S) { e.exclusive = true }, Stale},
		"old":                     {func(e E, _ S) { e.now = minute(26) }, Stale},
		"old, but never stale":    {func(e E, _ S) { e.now, e.staleAfter = minute(999), -1 }, Unknown},
		"from the future":         {func(e E, _ S) { e.now = minute(-99) }, Unknown},
		"during a stopped run":    {func(e E, _ S) { e.runs = ran(runlog.Stopped, 9, 11) }, Stale},
		"during a killed run":     {func(e E, _ S) { e.runs = ran(runlog.Killed, 10, 11) }, Stale},
		"after a run with no end": {func(e E, _ S) { e.runs = ran(runlog.NoEnd, 9, 0) }, Stale},
		"long after one":          {func(e E, _ S) { e.runs = ran(runlog.NoEnd, -9, 0) }, Unknown},
		"late in a long run":      {func(e E, _ S) { e.runs = ran(runlog.Killed, -9, 11) }, Stale},
		"before the run":          {func(e E, _ S) { e.runs = ran(runlog.NoEnd, 11, 0) }, Unknown},
		"after the run":           {func(e E, _ S) { e.runs = ran(runlog.Killed, 8, 10) }, Unknown},
		"born before the run":     {func(e E, s S) { e.runs, s.stamp.Born = ran(runlog.Killed, 9, 11), minute(8) }, Unknown},
		"another repository's":    {func(e E, s S) { e.runs, s.Path = ran(runlog.Killed, 9, 11), "/r2/index.lock" }, Unknown},
		"lock of a failed fetch":  {func(e E, _ S) { e.runs = ran(runlog.Failed, 9, 11) }, Unknown},
		"pack of a failed fetch":  {func(e E, s S) { e.runs, s.Temporary = ran(runlog.Failed, 9, 11), true }, Stale},
		"a torn record":           {func(e E, _ S) { e.runs = []runlog.Run{{Repo: "/r"}} }, Unknown},
		"owner's opaque git":      {func(e E, _ S) { e.gits.Gits = []gitproc.Git{{Opaque: true, User: 1}} }, Live},
		"another's opaque git":    {func(e E, _ S) { e.gits.Gits = []gitproc.Git{{Opaque: true, User: 2}} }, Unknown},
		"hidepid, old, ours":      {func(e E, _ S) { e.gits.Visibility, e.now = proctable.Hidden, minute(99) }, Stale},
		"hidepid, old, another's": {func(e E, s S) { e.gits.Visibility, e.now, s.stamp.Owner = proctable.Hidden, minute(99), 2 }, Unknown},
		"blind, old":              {func(e E, _ S) { e.gits.Visibility, e.now = proctable.Missing, minute(99) }, Unknown},
		"blind, no end":           {func(e E, _ S) { e.gits.Visibility, e.runs = proctable.Missing, ran(runlog.NoEnd, 9, 0) }, Unknown},
		"blind, stopped":          {func(e E, _ S) { e.gits.Visibility, e.runs = proctable.Missing, ran(runlog.Stopped, 9, 11) }, Stale},
		"blind, exclusive":        {func(e E, _ S) { e.gits.Visibility, e.exclusive = proctable.Missing, true }, Stale},
	} {
		e, file := plainCase()
		c.change(&e, &file)
		lock := e.judge(file)
		require.Equal(t, c.want, lock.Verdict, name)
		if c.want == Unknown {
			require.Contains(t, lock.Reason, "Options.Exclusive", name)
			require.Contains(t, lock.Reason, "Options.StaleAfter", name)
		}
	}
}

func TestNoEvidenceOutweighsALiveHolder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	outcomes := []runlog.Outcome{runlog.NoEnd, runlog.Stopped, runlog.Killed, runlog.Failed}
	for range 2000 {
		e, file := plainCase()
		e.exclusive, e.now, file.Temporary = random.IntN(2) == 0, minute(random.IntN(60)), random.IntN(2) == 0
		e.runs = ran(outcomes[random.IntN(4)], random.IntN(15), random.IntN(15))
		e.gits.Visibility = proctable.Visibility(random.IntN(4))
		if e.leaseHeld = random.IntN(2) == 0; !e.leaseHeld {
			e.gits.Gits = []gitproc.Git{{PID: 7}}
		}
		require.Equal(t, Live, e.judge(file).Verdict, "%+v", e)
	}
}

// openFixture copies the files that version 1 wrote into a bare repository.
func openFixture(t *testing.T) (*Repo, location) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format-v1")))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "objects"), 0o777))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "refs"), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "HEAD"), nil, 0o666))
	repo, err := Open(dir, Options{})
	require.NoError(t, err)
	at, err := repo.locate()
	require.NoError(t, err)
	return repo, at
}

func TestFormatVersion1Opens(t *testing.T) {
	_, at := openFixture(t)
	runs, err := at.runs()
	require.NoError(t, err)
	outcomes := map[string]runlog.Outcome{}
	for _, run := range runs {
		require.False(t, run.Torn() || run.Detached, run.Path)
		require.Equal(t, at.Common, run.Repo)
		require.Equal(t, run.Outcome != runlog.NoEnd, run.Ended.After(run.Started))
		outcomes[run.Command] = run.Outcome
	}
	require.Equal(t, map[string]runlog.Outcome{"checkout": runlog.NoEnd, "gc": runlog.Stopped, "reset": runlog.Killed, "fetch": runlog.Failed}, outcomes)

	p, err := checkout.LoadProgress(at.Git)
	require.NoError(t, err)
	require.Equal(t, map[string]bool{"libs/x": true}, p.Incomplete)
	require.Equal(t, map[string]string{"libs/x": "4b825dc642cb6eb9a060e54bf8d69288fbee4904"}, p.LostHeads)
	require.Equal(t, "4b825dc642cb6eb9a060e54bf8d69288fbee4904", p.Checkouts["."].From)
	require.Equal(t, "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", p.Checkouts["."].To)
	require.False(t, p.Checkouts["."].Since.IsZero())
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	repo, at := openFixture(t)
	const newer = `{"version":2,"started":7,"checkouts":[]}`
	record, progress := filepath.Join(at.records().Dir(), "NEW.json"), filepath.Join(at.Git, checkout.ProgressName)
	require.NoError(t, os.WriteFile(record, []byte(newer), 0o666))
	require.NoError(t, os.WriteFile(progress, []byte(newer), 0o666))

	_, scanErr := repo.Scan(t.Context())
	_, cleanErr := repo.Clean(t.Context())
	_, gitErr := repo.Git(t.Context(), "status")
	_, progressErr := checkout.LoadProgress(at.Git)
	for _, err := range []error{scanErr, cleanErr, gitErr, progressErr} {
		require.ErrorContains(t, err, "has format version 2")
	}
	for _, path := range []string{record, progress} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, newer, string(content))
	}
}

func TestATornRecordIsNoEvidence(t *testing.T) {
	_, at := openFixture(t)
	runs, err := at.runs()
	require.NoError(t, err)
	for _, run := range runs {
		content, err := os.ReadFile(run.Path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(run.Path, content[:len(content)-5], 0o666))
	}
	runs, err = at.runs()
	require.NoError(t, err)
	require.Len(t, runs, 4)
	for _, run := range runs {
		require.False(t, run.Saw(disk.Stamp{Modified: time.Now()}))
	}
}
