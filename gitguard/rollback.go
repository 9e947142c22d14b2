package gitguard

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// A change is a path that an interrupted checkout may have reached.
type change struct {
	path        string
	head, other entry
}

// rollBack returns what an interrupted checkout wrote to the state of head,
// and leaves every edit as it is. The next checkout then finds only real edits.
// It also rebuilds a missing index.
func (s *syncer) rollBack(ctx context.Context, t tree, head string) error {
	begun, interrupted := s.progress.Checkouts[t.name]
	hasIndex := gitdir.Exists(filepath.Join(t.Git, "index"))
	if interrupted && begun.From != "" && head != begun.From && head != begun.To {
		interrupted = false // someone has moved on since
	}
	if !interrupted {
		if hasIndex || head == "" {
			return s.progress.finishCheckouts(t)
		}
		// A clone that was killed, or a power loss, may have cut any file short.
		begun = checkout{To: head}
	}
	if !hasIndex {
		begun.From = ""
		s.progress.Checkouts[t.name] = begun
		if err := s.progress.save(); err != nil {
			return err
		}
	}
	// A git that has outlived its runner may still be writing.
	if err := s.alone(ctx, t.checkoutLocks(), func() error { return nil }); err != nil {
		return err
	}
	head, err := s.commitOf(ctx, t, "HEAD")
	if err != nil {
		return err
	}
	changes, err := s.changesOf(ctx, t, head, begun)
	if err == nil {
		err = s.removeWritten(ctx, t, changes, begun.Since)
	}
	if err == nil {
		err = s.restore(ctx, t, changes, hasIndex)
	}
	if err != nil {
		return err
	}
	s.logRepair(ctx, t.dir, "a checkout was interrupted, or its index was lost")
	return s.progress.finishCheckouts(t)
}

func (s *syncer) changesOf(ctx context.Context, t tree, head string, begun checkout) ([]change, error) {
	other := begun.To
	if head == begun.To {
		other = begun.From
	}
	// A submodule may have been cut off in its fetch, before it wrote any file.
	if other != "" {
		if _, err := s.in(ctx, t, "rev-list", "--quiet", "--objects", "--no-walk", other, "--"); exitStatus(err) > 0 {
			other = ""
		} else if err != nil {
			return nil, err
		}
	}
	inHead, err := s.listCommit(ctx, t, head)
	if err != nil {
		return nil, err
	}
	inOther, err := s.listCommit(ctx, t, other)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(inHead)
	maps.Copy(all, inOther)
	var changes []change
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if inHead[name] != inOther[name] || begun.From == "" {
			changes = append(changes, change{path: name, head: inHead[name], other: inOther[name]})
		}
	}
	return changes, nil
}

// restore points the index back at HEAD and writes the files that are missing.
func (s *syncer) restore(ctx context.Context, t tree, changes []change, hasIndex bool) error {
	index, err := s.listIndex(ctx, t)
	if err != nil {
		return err
	}
	var removals, updates, missing strings.Builder
	for _, c := range changes {
		if c.head == (entry{}) {
			removeEmptyDirectories(t, c.path)
		}
		staged := index[c.path]
		switch {
		case staged == c.head || staged != c.other && hasIndex: // in order, or a staged edit
		case c.head == entry{}:
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("0", len(staged.object)), c.path)
		default:
			fmt.Fprintf(&updates, "%s %s\t%s\x00", c.head.mode, c.head.object, c.path)
			index[c.path] = c.head
		}
	}
	sparse, err := s.listSparse(ctx, t)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.head != (entry{}) && index[c.path] == c.head && !sparse[c.path] && isVacant(t, c.path) {
			missing.WriteString(c.path + "\x00")
		}
	}
	if _, err = s.feed(ctx, t, removals.String()+updates.String(), "update-index", "-z", "--index-info"); err == nil {
		_, err = s.feed(ctx, t, missing.String(), "checkout-index", "-z", "--index", "--stdin")
	}
	return err
}
