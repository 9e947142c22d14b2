package gitguard

import (
	"context"
	"strings"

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
		} else if past := gitdir.PastValues(t.Git, "HEAD", 1); len(past) > 0 {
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
