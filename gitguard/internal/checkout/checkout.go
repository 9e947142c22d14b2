package checkout

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

const (
	// VolumeDirectory is at the top of a fresh ext4 volume, and belongs to root.
	VolumeDirectory = "lost+found"

	// displacedDirectory, in the top tree's git directory, receives what is set aside.
	displacedDirectory = "procsafe.displaced"
)

// CheckOut moves the work tree from head to the commit, and HEAD too: onto the branch, unless that is "".
// It loses only what the mode gives up, and does not believe git's exit code. Until it has verified the
// files and has them on the disk, a record tells the next Sync that they may be half-written.
func CheckOut(ctx context.Context, t Tree, head, commit, branch string, cone Cone) error {
	if err := endOperations(ctx, t); err != nil {
		return err
	}
	var flushing sync.WaitGroup
	var flushErr error
	if head != commit && t.Mode == Keep { // after a power cut, only this commit can tell what was written from an edit
		flushing.Go(func() { flushErr = flushObjects(ctx, t) })
	}
	var p plan
	s, err := observe(ctx, t, head, commit, cone)
	if err == nil {
		p, err = makePlan(ctx, s)
	}
	if flushing.Wait(); err != nil || flushErr != nil {
		return cmp.Or(err, flushErr)
	}
	if len(p.attributes) > 0 {
		s.doubt()
	}
	t.record.HasOldStyle = t.record.HasOldStyle || p.leavesOldStyle
	if s.restyled { // a Sync that goes no further leaves files of both styles
		t.record.Style = "mixed"
		t.saveRecord()
	}
	run := Unfinished{From: head, To: commit, AnyFile: t.Mode >= Discard || s.sparse.changes || s.restyled || len(s.stops) > 0}
	run.SameCone, run.Unstaged = !s.sparse.changes && !s.mayHaveOtherCone(), p.unstaged
	run.Removed = p.remove[:min(len(p.remove), maxRemoved)]
	if err = write(ctx, s, p, run, branch); err == nil {
		err = finish(ctx, s, p, run)
	}
	if err != nil && !t.Guard.HasRuns() {
		t.Progress.noteEnd(t)
	}
	return err
}

// write carries out the plan, and has git write the rest.
func write(ctx context.Context, s situation, p plan, run Unfinished, branch string) error {
	t := s.Tree
	// The record of a stopped run explains its files and its entries, so they go before it is replaced.
	stopped, isReplaced := t.Progress.Checkouts[t.Name]
	var err error
	if stopped.AnyFile = true; isReplaced {
		stopped.Unstaged = append(stopped.Unstaged, run.Unstaged...)
		t.Progress.Checkouts[t.Name] = stopped
		err = t.Progress.save()
	} else {
		err = t.Progress.begin(t, run)
	}
	if err == nil {
		err = clearTheWay(ctx, s, p)
	}
	if err == nil && (isReplaced || len(p.restage) > 0) { // a later write of the index shows that the run has ended
		err = t.Progress.begin(t, run)
	}
	if err != nil {
		return err
	}
	if err := s.sparse.apply(ctx, t); err != nil {
		return err
	}
	if err := prepareBranch(ctx, t, run.From, branch); err != nil {
		return err
	}
	err = runCheckout(ctx, t, run.To, branch)
	if t.Mode >= Discard && CauseOf(err) == gitfail.Unwritable {
		disk.MakeRemovable(t.Dir, t.Git)
		err = runCheckout(ctx, t, run.To, branch)
	}
	if err != nil {
		return err
	}
	return writeMissing(ctx, s, p, run)
}

func clearTheWay(ctx context.Context, s situation, p plan) error {
	for _, path := range p.forgotten {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := whileDropping(p.dropped, func() error { return removeFiles(ctx, s.Tree, p) }); err != nil {
		return err
	}
	if len(s.stops) > 0 && len(p.remove)+len(p.restage) > 0 {
		s.logRepair(ctx, s.Dir, "a checkout was interrupted, or its index was lost")
	}
	var removals, updates strings.Builder
	for name, file := range p.restage {
		if file == (entry{}) {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", s.index[name].Object(), name)
		} else {
			fmt.Fprintf(&updates, "%s %s\t%s\x00", file.mode, file.object, name)
		}
	}
	if len(p.restage) == 0 {
		return nil
	}
	_, err := s.feed(ctx, removals.String()+updates.String(), "update-index", "-z", "--index-info")
	return err
}

func removeFiles(ctx context.Context, t Tree, p plan) error {
	if err := setAside(ctx, t, p.setAside); err != nil {
		return err
	}
	for _, name := range slices.Concat(p.setAside, p.remove) {
		if err := removeFile(t, name); err != nil {
			return err
		}
	}
	return nil
}

func setAside(ctx context.Context, t Tree, names []string) error {
	if len(names) == 0 {
		return nil
	}
	batch := filepath.Join(t.Progress.dir, displacedDirectory, time.Now().UTC().Format("20060102T150405.000Z"))
	aside := filepath.Join(batch, t.Name)
	for _, name := range names {
		to := filepath.Join(aside, name)
		if err := disk.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(t.Dir, name), to); err != nil {
			return err
		}
	}
	t.Log.WarnContext(ctx, "moved files out of the commit's way", "path", filepath.Join(t.Dir, names[0]), "files", len(names), "to", aside)
	return disk.FlushTree(ctx, batch)
}

// runCheckout leaves git its own check, unless the mode gives edits up.
func runCheckout(ctx context.Context, t Tree, commit, branch string) error {
	args := []string{"checkout", "--quiet", "--no-recurse-submodules", "--no-overwrite-ignore"}
	if t.Mode >= Discard {
		args = append(args, "--force")
	}
	if branch == "" {
		args = append(args, "--detach")
	} else {
		args = append(args, "--no-track", "-B", branch)
	}
	_, err := t.git(ctx, append(args, commit, "--")...)
	return err
}

// writeMissing writes the files that were removed though both commits have them alike. Git takes those for deletions.
func writeMissing(ctx context.Context, s situation, p plan, run Unfinished) error {
	t, files := s.Tree, viewOf(s.Tree)
	absent := slices.Clone(p.restore)
	for name, isDue := range p.due {
		if file, exists := files.stat(name); isDue && s.wanted(name) != (entry{}) && (!exists || file.Mode.IsDir()) {
			absent = append(absent, name)
		}
	}
	if len(absent) == 0 {
		return files.err
	}
	entries, err := readIndex(ctx, t)
	if err != nil {
		return err
	}
	staged := indexOf(entries)
	var missing strings.Builder
	slices.Sort(absent)
	for _, name := range absent {
		if file, isStaged := staged[name]; isStaged && !file.Skipped && len(files.inTheWay(name, staged.at(name))) == 0 {
			if _, exists := files.stat(name); !exists || file.Mode != gitlinkMode {
				missing.WriteString(name + "\x00")
			}
		}
	}
	if missing.Len() == 0 || files.err != nil {
		return files.err
	}
	// The index has been written, which would else show these files to be a person's.
	if err := t.Progress.begin(t, run); err != nil {
		return err
	}
	_, err = t.feed(ctx, missing.String(), "checkout-index", "-z", "--force", "--index", "--stdin")
	return err
}
