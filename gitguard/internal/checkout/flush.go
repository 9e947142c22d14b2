package checkout

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

// flush writes to the disk the tracked files and git's own that have changed
// since the last flush, whoever wrote them. Git leaves that to the kernel, and a
// power cut then gives empty files beside an index that calls them whole.
//
// Git replaces a file and never writes into one, so only a directory that has
// changed can hold one.
func flush(ctx context.Context, t Tree, tracked []string) error {
	state, err := loadUpkeep(t)
	if err != nil {
		return err
	}
	now, err := disk.Now(t.Git)
	if err != nil {
		return err
	}
	changed := changedFiles{since: state.Flushed, done: t.record.flushed}
	if changed.since.After(now) { // the clock has been set back
		changed.since = time.Time{}
	}
	changed.inWorkTree(t.Dir, tracked)
	changed.inGitDirectory(t.Common)
	if t.Git != t.Common {
		changed.inGitDirectory(t.Git)
	}
	if changed.since.IsZero() { // the directories themselves are new
		changed.paths = append(changed.paths, filepath.Dir(t.Dir), filepath.Dir(t.Git))
	}
	if err := cmp.Or(changed.err, disk.Flush(ctx, changed.paths)); err != nil {
		return err
	}
	state.Flushed = now.Add(-disk.Tick).UTC()
	state.save(t)
	return nil
}

// flushObjects is the part of [flush] that a checkout may need beforehand. The flush after it passes over those files.
func flushObjects(ctx context.Context, t Tree) error {
	state, err := loadUpkeep(t)
	changed := changedFiles{since: state.Flushed, done: map[string]disk.Stamp{}}
	changed.inGitDirectory(filepath.Join(t.Common, "objects"))
	if err := cmp.Or(err, changed.err, disk.Flush(ctx, changed.paths)); err != nil {
		return err
	}
	t.record.flushed = changed.done
	return nil
}

type changedFiles struct {
	since time.Time
	done  map[string]disk.Stamp // what need not be flushed again, unless it changes; or nil
	paths []string
	err   error // the first
}

// add notes a file or directory if it has changed, and reports whether it has.
func (c *changedFiles) add(path string) bool {
	stamp, err := disk.Lstat(path)
	if c.fail(err); err != nil || !isSince(stamp.Changed, c.since) {
		return false
	}
	if !c.done[path].Same(stamp) {
		c.paths = append(c.paths, path)
	}
	if c.done != nil && !stamp.Mode.IsDir() { // a directory can change again within a tick, and keep its stamp
		c.done[path] = stamp
	}
	return true
}

func (c *changedFiles) fail(err error) {
	if c.err == nil && !disk.IsAbsent(err) {
		c.err = err
	}
}

func (c *changedFiles) inWorkTree(top string, names []string) {
	dirs := map[string]bool{".": c.add(top)}
	var dirChanged func(dir string) bool
	dirChanged = func(dir string) bool {
		changed, known := dirs[dir]
		if !known {
			dirChanged(path.Dir(dir))
			changed = c.add(filepath.Join(top, dir))
			dirs[dir] = changed
		}
		return changed
	}
	for _, name := range names {
		if dirChanged(path.Dir(name)) {
			c.add(filepath.Join(top, name))
		}
	}
}

func (c *changedFiles) inGitDirectory(top string) {
	var visit func(dir string)
	visit = func(dir string) {
		changed := c.add(dir)
		if !changed && filepath.Base(filepath.Dir(dir)) == "objects" && gitdir.IsHex(filepath.Base(dir)) {
			return // large, and with no directory in it
		}
		entries, err := os.ReadDir(dir)
		c.fail(err)
		for _, entry := range entries {
			switch {
			case dir == top && isFlushedApart(entry):
			case entry.IsDir():
				visit(filepath.Join(dir, entry.Name()))
			case changed:
				c.add(filepath.Join(dir, entry.Name()))
			}
		}
	}
	visit(top)
}

// isFlushedApart tells other trees' files, and procsafe's own. Closing a lock
// file would release a POSIX lock on it.
func isFlushedApart(entry fs.DirEntry) bool {
	name := entry.Name()
	return name == "modules" || name == "worktrees" || name == "hooks" || strings.Contains(name, "procsafe")
}
