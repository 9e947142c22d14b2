package gitguard

import (
	"context"
	"errors"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
)

// A submodule goes through the same steps as the top tree, with its commit as the goal.

func syncSubmodules(ctx context.Context, parent checkout.Tree, want *goal) ([]checkout.Submodule, []checkout.Synced, error) {
	if !want.Submodules {
		return nil, nil, nil
	}
	submodules, err := checkout.Submodules(ctx, parent, want.URL, want.cone)
	var trees []checkout.Synced
	for i := 0; i < len(submodules) && err == nil; i++ {
		var synced []checkout.Synced
		synced, err = syncFromAny(ctx, submodules[i], want.remote)
		trees = slices.Concat(trees, synced)
	}
	return submodules, trees, err
}

// syncFromAny tries a submodule's origins in turn. Its error is one that another attempt may get past, if any is.
func syncFromAny(ctx context.Context, sub checkout.Submodule, parent checkout.Remote) (_ []checkout.Synced, failure error) {
	for _, origin := range sub.Origins {
		sub.Logins = origin.Logins
		synced, err := syncSubmodule(ctx, sub, origin.URL, parent)
		if cause := checkout.CauseOf(err); !cause.External && !cause.Transient() || ctx.Err() != nil {
			return synced, err
		}
		if !checkout.CauseOf(failure).Transient() {
			failure = err
		}
	}
	return nil, failure
}

func syncSubmodule(ctx context.Context, sub checkout.Submodule, url string, parent checkout.Remote) ([]checkout.Synced, error) {
	remote := checkout.Remote{URL: url, Depth: parent.Depth, Mirrors: parent.Mirrors}
	if sub.Shallow && remote.Depth == 0 {
		remote.Depth = 1
	}
	want := &goal{Source: Source{URL: url, Rev: sub.Commit, Depth: remote.Depth, Submodules: true}, remote: remote}
	if err := errors.Join(checkout.Connect(ctx, sub.Tree), want.look(ctx, sub.Tree)); err != nil {
		return nil, err
	}
	if opened, err := checkout.Open(sub.Tree); err == nil && checkout.FindSettled(opened, want.String(), nil) != "" {
		return nil, nil
	}
	return syncTree(ctx, sub.Tree, want)
}
