package checkout

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// Mend removes or rewrites the files that a power cut empties and git cannot
// get past. thorough reads every loose object, and has lost ones looked for.
func Mend(ctx context.Context, t Tree, thorough bool) error {
	depth := gitdir.BySize
	if thorough {
		depth, t.Progress.Incomplete[t.Name] = gitdir.ReadAll, true
	} else if t.isUntouched() { // since it was verified and flushed
		depth = gitdir.SkipIndex
	}
	found, err := gitdir.FindDamage(t.Layout, depth)
	if len(found) == 0 {
		return err
	}
	var guarded []string
	for _, damage := range found {
		guarded = append(guarded, damage.Path, damage.Path+".lock")
		if damage.Kind == gitdir.BadObject && filepath.Ext(damage.Path) == ".idx" {
			if err := reindex(ctx, t, damage.Path); err != nil {
				return err
			}
		}
	}
	return t.Guard.Alone(ctx, guarded, func() error {
		found, err := gitdir.FindDamage(t.Layout, depth) // what a live git was making is whole by now
		for _, damage := range found {
			if err := mendOne(ctx, t, damage); err != nil {
				return err
			}
		}
		return err
	})
}

// reindex saves a pack that is whole and has lost only its index.
func reindex(ctx context.Context, t Tree, index string) error {
	temporary := filepath.Join(filepath.Dir(index), "tmp_idx_"+rand.Text())
	_, err := t.git(ctx, "index-pack", "--no-rev-index", "-o", temporary, strings.TrimSuffix(index, ".idx")+".pack")
	if saidNo(err) {
		return nil // the pack is damaged too, and goes with it
	}
	if err == nil {
		err = os.Rename(temporary, index)
	}
	if err == nil {
		t.logRepair(ctx, index, "the pack's index was empty")
	}
	return err
}

func mendOne(ctx context.Context, t Tree, damage gitdir.Damage) error {
	losesObjects := damage.Kind == gitdir.BadHead || damage.Kind == gitdir.BadRef || damage.Kind == gitdir.BadObject
	if losesObjects && !t.Progress.Incomplete[t.Name] {
		t.Progress.Incomplete[t.Name] = true // first: the removal hides that anything was lost
		if err := t.Progress.save(); err != nil {
			return err
		}
	}
	switch damage.Kind {
	case gitdir.BadIndex, gitdir.StubHead:
		return t.discard(ctx, t.Git, damage.Path, string(damage.Kind))
	case gitdir.BadHead:
		value := "ref: " + unbornBranch
		if t.HasRefsElsewhere() {
			value = gitdir.PlaceholderHead
		} else if past := gitdir.PastValues(filepath.Dir(damage.Path), "HEAD", 1); len(past) > 0 {
			value = past[0]
		}
		return t.rewrite(ctx, damage.Path, value, string(damage.Kind))
	case gitdir.BadRef:
		if past := gitdir.PastValues(t.Common, strings.TrimPrefix(damage.Path, t.Common), 1); len(past) > 0 {
			return t.rewrite(ctx, damage.Path, past[0], string(damage.Kind))
		}
	}
	return t.discard(ctx, t.Common, damage.Path, string(damage.Kind))
}
