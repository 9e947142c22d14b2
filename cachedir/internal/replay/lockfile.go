package replay

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

// An Undo is why [Init.Complete] has put the old lock file back.
type Undo int

// The reasons. Each calls for another run of the tool.
const (
	NotUndone   Undo = iota
	Damaged          // the tool found another hash for a stored package
	OtherTool        // the recorded hashes are another tool's
	Unconfirmed      // the registry does not confirm the recorded hashes
)

// NeedsH1 reports that the tool accepts the seed only after [Init.AddH1].
func (s Seed) NeedsH1() bool { return !s.Unlocked() && s.Replays() }

// AddH1 writes the seeds' h1 hashes into the entries that the lock file has for
// them, for the tool to verify the packages against. It returns the new text, or
// "" if there was nothing to add.
func (in Init) AddH1(seeds []Seed) (string, error) {
	lists := map[string][]string{}
	for _, seed := range seeds {
		if !seed.NeedsH1() {
			continue
		}
		// Given twice, the hash makes the tool rewrite the entry, with the current
		// constraints, as it would have after a download.
		lists[seed.Address] = append(slices.Clone(seed.locked), seed.Digest.H1(), seed.Digest.H1())
		if !in.Workspace.HasCopy(seed.Release) || in.Workspace.Holds(seed.Release, in.Packages.Files(seed.Package)) {
			_ = os.RemoveAll(seed.In(in.Workspace.Providers)) // an installed provider's constraints are not updated
		}
	}
	if len(lists) == 0 {
		return "", nil
	}
	text := in.Workspace.Lock.WithHashes(lists)
	return text, in.Workspace.WriteLock(text)
}

// Complete adds to the lock file, which the tool has left as after beside those links, what
// downloads of the seeds would have added. given is the result of [Init.AddH1].
// Where that would not give a plain init's result, it puts the old lock file back instead.
func (in Init) Complete(ctx context.Context, seeds []Seed, given string,
	after workspace.LockFile, links map[store.Release]string, succeeded bool,
) (undo Undo, err error) {
	if given == "" && after.Text == in.Workspace.Lock.Text {
		return NotUndone, nil
	}
	used := slices.ContainsFunc(seeds, func(s Seed) bool { return s.NeedsH1() && links[s.Release] != "" })
	if given != "" && after.Text == given && (!succeeded || !used) {
		return NotUndone, in.Workspace.RestoreLock()
	}
	lists := map[string][]string{}
	isTaken := func(s Seed) bool { return after.HashesOf(s.Address, s.Version) != nil }
	if len(in.confirm(ctx, seeds, isTaken)) < len(seeds) {
		undo = Unconfirmed
	}
	for _, seed := range seeds {
		hashes := after.HashesOf(seed.Address, seed.Version)
		_, installed := links[seed.Release]
		if !seed.Replays() || hashes == nil || !installed && !seed.NeedsH1() {
			continue
		}
		sameTool := slices.IndexFunc(seed.installs, func(i store.Install) bool { return i.Tool == after.Tool() })
		switch {
		case !slices.Contains(hashes, seed.Digest.H1()):
			in.Packages.Damaged(ctx, seed.Package)
			undo = Damaged
		case sameTool >= 0:
			lists[seed.Address] = workspace.Union(hashes, seed.installs[sameTool].Added)
		case undo == NotUndone:
			undo = OtherTool
		}
	}
	if undo != NotUndone {
		if err := in.Workspace.RestoreLock(); err != nil {
			return NotUndone, err
		}
		return undo, nil
	}
	if text := after.WithHashes(lists); text != after.Text {
		if err := in.Workspace.WriteLock(text); err != nil {
			// The next init would take the tool's short list of hashes for final.
			return NotUndone, errors.Join(err, in.Workspace.RestoreLock())
		}
	}
	return NotUndone, nil
}
