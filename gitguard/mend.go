package gitguard

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/atomicfile"
)

const (
	// baseRef stands in for a lost ref, so that the next fetch is not a full one.
	baseRef = "refs/procsafe/base"

	// unbornBranch is where a lost HEAD points until the checkout.
	unbornBranch = "refs/heads/procsafe-unborn"

	reflogDepth = 32 // how far back to look for a commit that is still there
)

func (s *syncer) mendTop(ctx context.Context) error { return s.mend(ctx, s.top) }

// mend removes or rewrites the files that git cannot get past.
func (s *syncer) mend(ctx context.Context, t tree) error {
	if s.suspect {
		s.progress.Incomplete[t.name] = true
	}
	if found, err := gitdir.FindDamage(t.Layout, s.suspect); len(found) == 0 {
		return err
	}
	return s.alone(ctx, func() error {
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
	if damage.Kind != gitdir.BadIndex && damage.Kind != gitdir.HalfWorktree && !s.progress.Incomplete[t.name] {
		s.progress.Incomplete[t.name] = true // first: the removal hides that anything was lost
		if err := s.progress.save(); err != nil {
			return err
		}
	}
	switch damage.Kind {
	case gitdir.BadIndex:
		return s.discard(ctx, t.Git, damage.Path, string(damage.Kind))
	case gitdir.BadHead:
		value := "ref: " + unbornBranch
		if gitdir.Exists(filepath.Join(t.Common, "reftable")) {
			value = "ref: refs/heads/.invalid" // a placeholder: the tables hold HEAD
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

func (s *syncer) rewrite(ctx context.Context, path, value, reason string) error {
	err := atomicfile.Write(path, []byte(value+"\n"), 0o666)
	if err == nil {
		s.logRepair(ctx, path, reason)
	}
	return err
}

// dropBrokenRefs deletes the refs whose objects are gone, since any one of
// them fails every fetch.
func (s *syncer) dropBrokenRefs(ctx context.Context, t tree) error {
	if !s.progress.Incomplete[t.name] {
		return nil
	}
	out, err := s.in(ctx, t, "for-each-ref", "--format=%(refname) %(objectname)")
	if err != nil {
		return err
	}
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		name, object, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs[name] = object
	}
	head, err := s.in(ctx, t, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil && exitStatus(err) != 1 {
		return err
	}
	past, worktrees := gitdir.PastValues(t.Git, "HEAD", reflogDepth), gitdir.WorktreeHeads(t.Layout)
	missing, err := s.missingOf(ctx, t, slices.Concat(slices.Collect(maps.Values(refs)), slices.Collect(maps.Values(worktrees)), past, []string{head}))
	if err != nil {
		return err
	}

	var steps [][]string
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if missing[refs[name]] {
			s.logRepair(ctx, t.Git, "dropped "+name+", whose object "+refs[name]+" is gone")
			steps = append(steps, []string{"update-ref", "--no-deref", "-d", name})
		}
	}
	past = slices.DeleteFunc(past, func(commit string) bool { return missing[commit] })
	if len(past) > 0 && len(steps) > 0 {
		steps = append(steps, []string{"update-ref", baseRef, past[0]})
	}
	if missing[head] && len(past) > 0 {
		steps = append(steps, []string{"update-ref", "--no-deref", "HEAD", past[0]})
	} else if missing[head] {
		steps = append(steps, []string{"symbolic-ref", "HEAD", unbornBranch})
	}
	for _, args := range steps {
		if _, err := s.in(ctx, t, args...); err != nil {
			return err
		}
	}
	for entry, object := range worktrees {
		if missing[object] && entry != t.Git && !gitdir.LockedByUser(entry) {
			if err := s.alone(ctx, func() error { return s.discard(ctx, t.Common, entry, "its HEAD names a missing object") }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *syncer) missingOf(ctx context.Context, t tree, objects []string) (map[string]bool, error) {
	missing := map[string]bool{}
	objects = slices.DeleteFunc(objects, func(object string) bool { return object == "" })
	out, err := s.feed(ctx, t, strings.Join(objects, "\n"), "cat-file", "--batch-check")
	for line := range strings.Lines(out) {
		if object, ok := strings.CutSuffix(line, " missing\n"); ok {
			missing[object] = true
		}
	}
	return missing, err
}
