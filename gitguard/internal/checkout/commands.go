package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

// commandsDirectory has a record for each command of the caller's that writes the work tree, until it has ended
// by itself or a Sync has dealt with what it left.
const commandsDirectory = "procsafe.unfinished"

type commandRecord struct {
	Version int `json:"version"`
	Unfinished
}

// An Outcome is how a command has left the work tree.
type Outcome struct {
	Unfinished bool // it was stopped, or gave up on some files
	Succeeded  bool // it exited 0
}

// BeginCommand records such a command. Call end only if it has left nothing running.
func BeginCommand(ctx context.Context, t Tree, command Unfinished) (end func(Outcome) error, err error) {
	path := filepath.Join(t.Git, commandsDirectory, rand.Text()+".json")
	from, _ := t.commitOf(ctx, "HEAD") // the command says what is wrong with it
	run, err := beginning(t.Git, command)
	if err == nil {
		err = disk.WriteRecord(path, commandRecord{recordVersion, run})
	}
	return func(outcome Outcome) (err error) {
		if !outcome.Unfinished {
			return disk.Remove(path)
		}
		if run.Succeeded = outcome.Succeeded; run.Succeeded { // all but the files that HEAD has left behind are what the caller wanted
			to, _ := t.commitOf(context.WithoutCancel(ctx), "HEAD") // without it, no file counts as left over
			run.Revs = []string{from, to}
		}
		run.Until, err = disk.Now(t.Git)
		return errors.Join(err, disk.WriteRecord(path, commandRecord{recordVersion, run}))
	}, err
}

func readCommands(git string) (map[string]Unfinished, error) {
	entries, err := disk.ReadDir(filepath.Join(git, commandsDirectory))
	commands := map[string]Unfinished{}
	for _, entry := range entries {
		path := filepath.Join(git, commandsDirectory, entry.Name())
		record, _, readErr := disk.ReadRecord[commandRecord](path, recordVersion)
		if err = errors.Join(err, readErr); record.Version > 0 {
			run := record.Unfinished
			run.From, run.To = "", ""
			commands[path] = run
		}
	}
	return commands, err
}

// PinCommands adds to each record the commits that its names have now, since a fetch moves them, and those
// that they ask of their submodules.
func PinCommands(ctx context.Context, t Tree) error {
	commands, err := readCommands(t.Git)
	for path, run := range commands {
		// A partial clone would fetch an id that it lacks.
		names := slices.DeleteFunc(slices.Clone(run.Revs), gitdir.IsObjectID)
		out, lookErr := t.feed(ctx, strings.Join(names, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
		if lookErr != nil {
			continue // the names remain
		}
		run.Revs = append(run.Revs, slices.DeleteFunc(strings.Split(out, "\n"), func(line string) bool { return !gitdir.IsObjectID(line) })...)
		run.Revs = slices.Compact(slices.Sorted(slices.Values(run.Revs)))
		if disk.Exists(filepath.Join(t.Git, "modules")) {
			run.Gitlinks = gitlinksOf(ctx, t, run)
		}
		if disk.Exists(path) {
			err = errors.Join(err, disk.WriteRecord(path, commandRecord{recordVersion, run}))
		}
	}
	return err
}

func gitlinksOf(ctx context.Context, t Tree, run Unfinished) map[string][]string {
	gitlinks := map[string][]string{}
	maps.Copy(gitlinks, run.Gitlinks)
	for _, rev := range append([]string{"HEAD"}, run.Revs...) {
		if rev != "HEAD" && !gitdir.IsObjectID(rev) {
			continue
		}
		files, _ := listCommit(ctx, t, rev) // one that is not here was not checked out
		for name, file := range files {
			if file.mode == gitlinkMode && !slices.Contains(gitlinks[name], file.object) {
				gitlinks[name] = append(gitlinks[name], file.object)
			}
		}
	}
	return gitlinks
}

// ForgetStops is for when every tree has been verified. It drops the records of the caller's commands, and of
// submodules that have gone.
func (p *Progress) ForgetStops(top Tree) (err error) {
	for path := range p.commands {
		err = errors.Join(err, disk.Remove(path))
	}
	clear(p.commands)
	for name := range p.Checkouts {
		if !disk.Exists(filepath.Join(top.Dir, name, ".git")) {
			err = errors.Join(err, p.finishDrop(name))
		}
	}
	return err
}
