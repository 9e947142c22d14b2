package gitmirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

// A Clone is a git clone that its caller runs.
type Clone struct {
	URL    string
	Depth  int    // its --depth, or 0
	Branch string // its --branch, or ""
	Dir    string // the work tree that it makes

	// Run removes what an earlier Run made, and clones. Unless alternate is "",
	// it adds that to GIT_ALTERNATE_OBJECT_DIRECTORIES.
	Run func(ctx context.Context, alternate string) error

	// Git runs the commands that need no network.
	Git Git
}

// A Result says how a clone was made.
type Result struct {
	Name   string        // the source's host and path
	Reused bool          // its history was stored, so at most what is new was downloaded
	Waited time.Duration // for another's download

	key key
}

// Clone calls c.Run with a mirror's objects to draw on, and then gives the
// clone the packs that hold them, as [disk.Alias] does. If any of that fails, it calls
// c.Run again with no mirror, and so the error is that of a plain clone.
func (s Store) Clone(ctx context.Context, c Clone) (Result, error) {
	k := newKey(c.URL, "")
	if c.Depth > 0 {
		k.variant = fmt.Sprint("clone ", c.Depth, " ", c.Branch)
	}
	l, err := s.borrow(ctx, k, "clone", nil)
	if err != nil {
		if ctx.Err() != nil {
			return Result{Name: k.name}, err
		}
		s.warn(ctx, "cloning without the mirror", k, err)
		return Result{Name: k.name}, c.Run(ctx, "")
	}
	defer l.close()
	result := Result{Name: k.name, Waited: l.turn.waited, key: k}
	if !l.isEmpty() {
		reused := l.from.Name == k.name
		err := c.cloneFromLoan(ctx, l)
		if err == nil || ctx.Err() != nil {
			result.Reused = reused && err == nil
			return result, err
		}
		s.Log.InfoContext(ctx, "cloning again without the mirror", "path", s.path(k.dirName()), "error", err)
	}
	if err := c.download(ctx, l, ""); err != nil {
		return result, err
	}
	s.warn(ctx, "could not store a mirror", k, c.store(ctx, l))
	return result, nil
}

func (c Clone) gitDir() string { return filepath.Join(c.Dir, ".git") }

func (c Clone) download(ctx context.Context, l *loan, alternate string) error {
	return l.turn.during(filepath.Join(c.gitDir(), "objects"), func() error { return c.Run(ctx, alternate) })
}

func (c Clone) git(ctx context.Context, stdin string, args ...string) (string, error) {
	return c.Git(ctx, stdin, slices.Concat([]string{"--git-dir", c.gitDir()}, quietly, args)...)
}

func (c Clone) cloneFromLoan(ctx context.Context, l *loan) error {
	objects := filepath.Join(l.repo(), "objects")
	if err := c.download(ctx, l, quotePath(objects)); err != nil {
		return err
	}
	var made contents
	err := c.withAlternate(objects, func() (err error) {
		made, err = c.dissociate(ctx, l)
		return err
	})
	if err == nil {
		// Last, so that it covers all that was read. Only a mirror with a history is known to have reached the disk.
		err = l.from.verify(l.repo(), len(l.from.History.Layers) == 0)
	}
	switch {
	case err != nil:
		return err
	case l.isOwn && made.history.Refs == l.from.History.Refs && !l.hasOtherModes():
		err = l.turn.finish()
	default:
		err = c.publish(ctx, l, made)
	}
	l.store.warn(ctx, "could not update a mirror", l.key, err)
	return nil
}

// quotePath returns an entry for git's list of alternates, in which a bare
// path could hold no colon.
func quotePath(path string) string {
	var quoted strings.Builder
	for _, b := range []byte(path) {
		if b < ' ' || b == '"' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}

// withAlternate lets the clone see objects while fn runs. Alternates that the
// user's template gave it stay.
func (c Clone) withAlternate(objects string, fn func() error) error {
	path := filepath.Join(c.gitDir(), "objects", "info", "alternates")
	own, err := disk.ReadLimited(path, manifestLimit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	restore := func() error { return os.WriteFile(path, own, 0o666) }
	if err != nil {
		restore = func() error { return os.Remove(path) }
	}
	if err := os.WriteFile(path, append([]byte(quotePath(objects)+"\n"), own...), 0o666); err != nil {
		return err
	}
	return errors.Join(fn(), restore())
}

// contents are what a mirror keeps of a clone.
type contents struct {
	refs    refs
	history history
	taken   []file // the records of the packs that came from the loan
}

// dissociate gives the clone the objects that its refs lead to, and no others:
// the loan may hold commits that the source has dropped, or never had.
func (c Clone) dissociate(ctx context.Context, l *loan) (made contents, err error) {
	if c.Depth > 0 {
		if err := c.dropTagsBeyondDepth(ctx); err != nil {
			return made, err
		}
	}
	if made.refs, err = c.refs(ctx); err != nil {
		return made, err
	}
	made.history = l.from.History
	// A full mirror can have the refs of a shallow clone, and more history.
	if made.refs.digest() != made.history.Refs || !c.isAsShallowAs(l) {
		if made.history, err = c.reachableLayers(ctx, l); err != nil {
			return made, err
		}
		if made.history, err = c.addLayers(ctx, made.history, made.refs); err != nil {
			return made, err
		}
	}
	if made.taken, err = c.takePacks(l, made.history); err != nil {
		return made, err
	}
	return made, c.dropOtherPacks(made.history)
}

func (c Clone) isAsShallowAs(l *loan) bool {
	own, ownErr := disk.ReadFile(filepath.Join(c.gitDir(), shallowFile))
	lent, lentErr := disk.ReadFile(filepath.Join(l.repo(), shallowFile))
	return ownErr == nil && lentErr == nil && bytes.Equal(own, lent)
}

// dropTagsBeyondDepth undoes that git clone follows each tag whose commit it
// can see, in an alternate too.
func (c Clone) dropTagsBeyondDepth(ctx context.Context) error {
	deletions, err := c.git(ctx, "", "for-each-ref", "--no-merged=HEAD", "--format=delete %(refname)", "refs/tags/")
	if err == nil && deletions != "" {
		_, err = c.git(ctx, deletions, "update-ref", "--stdin")
	}
	return err
}

// store starts a mirror from a plain clone.
func (c Clone) store(ctx context.Context, l *loan) (err error) {
	if paths, err := keptFiles(c.gitDir()); len(paths) == 0 {
		return err // the source is empty
	}
	var made contents
	if made.refs, err = c.refs(ctx); err != nil {
		return err
	}
	if made.history, err = c.addLayers(ctx, history{}, made.refs); err != nil {
		return err
	}
	if err := c.dropOtherPacks(made.history); err != nil {
		return err
	}
	return c.publish(ctx, l, made)
}

// publish makes the mirror a copy of the clone, with which it shares its packs.
func (c Clone) publish(ctx context.Context, l *loan, made contents) error {
	paths, err := keptFiles(c.gitDir())
	if err = errors.Join(err, l.empty(), disk.MkdirAll(filepath.Join(l.repo(), packDir), disk.DirMode)); err != nil {
		return err
	}
	var packs []file
	var unflushed []string
	for _, path := range paths {
		switch f := (file{Path: path}); {
		case path == shallowFile:
			err = disk.CopyFile(f.in(c.gitDir()), f.in(l.repo()), disk.FileMode)
		case made.history.has(path):
			f, err = c.storePack(l, f, made.taken)
			packs, unflushed = append(packs, f), append(unflushed, f.in(l.repo()))
		}
		if err != nil {
			return err
		}
	}
	// Later clones go by a large pack's size and time, which a power cut can leave right over blocks that are not.
	err = errors.Join(
		disk.Flush(ctx, unflushed),
		disk.ReplaceUnflushed(filepath.Join(l.repo(), refsFile), []byte(made.refs.packed), disk.FileMode))
	if err != nil {
		return err
	}
	return l.publish(ctx, packs, made.history)
}

// storePack puts a pack or its index into the loan, and returns its record. One that was taken keeps its
// checksum: that saves reading it, and damage to it is not signed off as good.
func (c Clone) storePack(l *loan, f file, taken []file) (file, error) {
	if err := disk.Alias(f.in(c.gitDir()), f.in(l.repo()), packMode); err != nil {
		return f, err
	}
	info, err := os.Stat(f.in(l.repo()))
	if err != nil {
		return f, err
	}
	f.Size = info.Size()
	if at := slices.IndexFunc(taken, func(old file) bool { return old.Path == f.Path }); at >= 0 {
		f = taken[at]
	} else {
		f.CRC, err = checksum(f.in(l.repo()))
		f.noteCheck(time.Now())
	}
	f.Modified, f.Mode = info.ModTime().UnixNano(), info.Mode()
	return f, err
}

// DropDamaged reads all of the mirrors that a clone can have drawn on, which [Store.Clone] may not, and removes
// those that are not what was stored. It is for when git could not use the clone, and reports whether it found any.
func (s Store) DropDamaged(ctx context.Context, cloned Result) (found bool) {
	if cloned.key == (key{}) {
		return false
	}
	names, _ := s.relatives(cloned.key) // what cannot be read is not known to be damaged
	for _, name := range names {
		m, _ := readManifest(s.path(name))
		if err := m.verify(s.path(name), true); errors.Is(err, errDamaged) {
			s.Log.WarnContext(ctx, "removing a mirror", "path", s.path(name), "error", err)
			// It takes no turn. At worst a sound mirror has just come, and that costs a download.
			trash, _ := s.shelf().Discard(s.path(name)) // another may have been quicker
			_ = disk.RemoveTree(trash)                  // a later sweep tries again
			found = true
		}
	}
	return found
}
