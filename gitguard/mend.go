package gitguard

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/failure"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// mend removes or rewrites the files that git cannot get past.
func (s *syncer) mend(ctx context.Context, t tree) error {
	if s.suspect {
		s.progress.Incomplete[t.name] = true
	}
	found, err := gitdir.FindDamage(t.Layout, s.suspect)
	if len(found) == 0 {
		return err
	}
	var guarded []string
	for _, damage := range found {
		guarded = append(guarded, damage.Path, damage.Path+".lock")
		if damage.Kind == gitdir.BadObject && filepath.Ext(damage.Path) == ".idx" {
			if err := s.reindex(ctx, t, damage.Path); err != nil {
				return err
			}
		}
	}
	return s.alone(ctx, guarded, func() error {
		found, err := gitdir.FindDamage(t.Layout, s.suspect) // what a live git was making is whole by now
		for _, damage := range found {
			if err := s.mendOne(ctx, t, damage); err != nil {
				return err
			}
		}
		return err
	})
}

// reindex saves a pack that is whole and has lost only its index.
func (s *syncer) reindex(ctx context.Context, t tree, index string) error {
	temporary := filepath.Join(filepath.Dir(index), "tmp_idx_"+rand.Text())
	_, err := s.in(ctx, t, "index-pack", "--no-rev-index", "-o", temporary, strings.TrimSuffix(index, ".idx")+".pack")
	if cause := causeOf(err); exitStatus(err) == 128 && cause != failure.DiskFull && cause != failure.Unwritable {
		return nil // the pack is damaged too, and goes with it
	}
	if err == nil {
		err = os.Rename(temporary, index)
	}
	if err == nil {
		s.logRepair(ctx, index, "the pack's index was empty")
	}
	return err
}

func (s *syncer) mendOne(ctx context.Context, t tree, damage gitdir.Damage) error {
	losesObjects := damage.Kind == gitdir.BadHead || damage.Kind == gitdir.BadRef || damage.Kind == gitdir.BadObject
	if losesObjects && !s.progress.Incomplete[t.name] {
		s.progress.Incomplete[t.name] = true // first: the removal hides that anything was lost
		if err := s.progress.save(); err != nil {
			return err
		}
	}
	switch damage.Kind {
	case gitdir.BadIndex, gitdir.StubHead:
		return s.discard(ctx, t.Git, damage.Path, string(damage.Kind))
	case gitdir.BadHead:
		value := "ref: " + unbornBranch
		if t.HasReftable() {
			value = gitdir.PlaceholderHead
		} else if past := gitdir.PastValues(filepath.Dir(damage.Path), "HEAD", 1); len(past) > 0 {
			value = past[0]
		}
		return s.rewrite(ctx, damage.Path, value, string(damage.Kind))
	case gitdir.BadRef:
		if past := gitdir.PastValues(t.Common, strings.TrimPrefix(damage.Path, t.Common), 1); len(past) > 0 {
			return s.rewrite(ctx, damage.Path, past[0], string(damage.Kind))
		}
	}
	return s.discard(ctx, t.Common, damage.Path, string(damage.Kind))
}
