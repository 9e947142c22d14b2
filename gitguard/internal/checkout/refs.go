package checkout

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

const (
	// baseRef stands in for a lost ref, so that the next fetch is not a full one.
	baseRef = "refs/procsafe/base"

	// unbornBranch is where a lost HEAD points until the checkout.
	unbornBranch = "refs/heads/procsafe-unborn"

	reflogDepth = 32 // how far back to look for a commit that is still there
)

// DropBrokenRefs deals with whatever names an object that is gone, since any
// one such ref fails every fetch.
func DropBrokenRefs(ctx context.Context, t Tree) error {
	if !t.Progress.Incomplete[t.Name] {
		return nil
	}
	refs, err := listRefsAndHead(ctx, t)
	if err != nil {
		return err
	}
	past, worktrees := gitdir.PastValues(t.Git, "HEAD", reflogDepth), gitdir.WorktreeHeads(t.Layout)
	cuts, _ := t.shallowCommits() // git reports a list that it cannot read
	named := slices.Concat(slices.Collect(maps.Values(refs)), slices.Collect(maps.Values(worktrees)), past, cuts)
	missing, err := missingOf(ctx, t, named)
	if err == nil {
		err = dropLostCuts(ctx, t, cuts, missing)
	}
	if err != nil {
		return err
	}
	if head := refs["HEAD"]; missing[head] && t.Progress.LostHeads[t.Name] == "" {
		t.Progress.LostHeads[t.Name] = head
		if err := t.Progress.save(); err != nil {
			return err
		}
	}
	var broken []string
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if missing[refs[name]] {
			t.logRepair(ctx, t.Git, name+" named the object "+refs[name]+", which is gone")
			broken = append(broken, name)
		}
	}
	for _, args := range refRepairs(broken, slices.DeleteFunc(past, func(commit string) bool { return missing[commit] })) {
		if _, err := t.git(ctx, args...); err != nil {
			return err
		}
	}
	for entry, object := range worktrees {
		if err == nil && missing[object] && entry != t.Git && !gitdir.LockedByUser(entry) {
			err = t.Guard.Alone(ctx, []string{entry}, func() error {
				return t.discard(ctx, t.Common, entry, "its HEAD names an object that is gone")
			})
		}
	}
	return err
}

// dropLostCuts mends a list of shallow commits that names one which is gone. That fails every deepening.
func dropLostCuts(ctx context.Context, t Tree, cuts []string, missing map[string]bool) error {
	const reason = "it named a commit that is gone"
	path := filepath.Join(t.Common, "shallow")
	present := slices.DeleteFunc(slices.Clone(cuts), func(commit string) bool { return missing[commit] })
	if len(present) == len(cuts) {
		return nil
	}
	return t.Guard.Alone(ctx, []string{path + ".lock"}, func() error {
		if len(present) == 0 {
			return t.discard(ctx, t.Common, path, reason)
		}
		return t.rewrite(ctx, path, strings.Join(present, "\n"), reason)
	})
}

// refRepairs returns the commands for the broken refs, given the earlier HEADs
// that are still there.
func refRepairs(broken, past []string) (commands [][]string) {
	if len(broken) > 0 && len(past) > 0 {
		commands = append(commands, []string{"update-ref", baseRef, past[0]})
	}
	for _, name := range broken {
		switch {
		case len(past) > 0 && name == baseRef:
		case len(past) > 0 && name == "HEAD":
			commands = append(commands, []string{"update-ref", "--no-deref", name, past[0]})
		case name == "HEAD":
			commands = append(commands, []string{"symbolic-ref", name, unbornBranch})
		default:
			commands = append(commands, []string{"update-ref", "--no-deref", "-d", name})
		}
	}
	return commands
}

func listRefsAndHead(ctx context.Context, t Tree) (map[string]string, error) {
	below, err := listRefs(ctx, t, "refs/")
	if err != nil {
		return nil, err
	}
	refs := map[string]string{}
	for name, object := range below {
		refs["refs/"+name] = object
	}
	if head, err := t.git(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); err == nil {
		refs["HEAD"] = head
	} else if ExitStatus(err) != 1 {
		return nil, err
	}
	return refs, nil
}

func missingOf(ctx context.Context, t Tree, objects []string) (map[string]bool, error) {
	missing := map[string]bool{}
	out, err := t.feed(ctx, strings.Join(objects, "\n"), "cat-file", "--batch-check")
	for line := range strings.Lines(out) {
		if object, ok := strings.CutSuffix(line, " missing\n"); ok {
			missing[object] = true
		}
	}
	return missing, err
}
