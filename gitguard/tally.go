package gitguard

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/spans"
)

// A tally counts what one Sync or Fetch has done, for its span.
type tally struct {
	attempts int
	changed  bool // it found something to do
	repairs  atomic.Int32
}

// traced runs a Sync or a Fetch as a step, on a Repo that keeps a tally.
func (r *Repo) traced(ctx context.Context, want *goal) (commit string, err error) {
	src := want.Source // with its logins
	ctx, span := spans.Start(ctx, "git."+string(want.step), slog.String("dir", r.dir), slog.String("mode", src.mode().String()))
	counting := *r
	counting.tally = new(tally)
	commit, err = counting.bring(ctx, want)
	err = wrap(string(want.step), err)
	if failed := new(Error); errors.As(err, &failed) {
		failed.Stderr = gitfail.Redact(failed.Stderr, src.URL, src.MergeURL)
	}
	span.End(err, slog.Bool("changed", counting.tally.changed), slog.Int("attempts", counting.tally.attempts),
		slog.Int("repairs", int(counting.tally.repairs.Load())))
	return commit, err
}

// noteRepair is also for a lock that is removed outside a Sync.
func (r *Repo) noteRepair(ctx context.Context, kind checkout.Repair) {
	_, span := spans.Start(ctx, "git.repair", slog.String("kind", string(kind)))
	if span.End(nil); r.tally != nil {
		r.tally.repairs.Add(1)
	}
}

func (g guard) NoteRepair(ctx context.Context, kind checkout.Repair) { g.repo.noteRepair(ctx, kind) }
