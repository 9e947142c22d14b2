package gitmirror

import (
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

// refsLimit holds two million refs.
const refsLimit = 256 << 20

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
}

// Clone calls c.Run with a mirror's objects to draw on, and then gives the
// clone its own copy of them. If any of that fails, it calls c.Run again with
// no mirror, and so the error is that of a plain clone.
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
	result := Result{Name: k.name, Waited: l.turn.waited}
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
	var unchanged bool
	err := c.withAlternate(objects, func() (err error) {
		unchanged, err = c.dissociate(ctx, l)
		return err
	})
	if err == nil {
		err = l.verify() // last, so that it covers all that was read
	}
	switch {
	case err != nil:
		return err
	case unchanged && l.isOwn:
		err = l.turn.finish()
	default:
		err = c.publish(ctx, l)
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

// dissociate gives the clone the objects that its refs lead to, and no others:
// the loan may hold commits that the source has dropped, or never had.
func (c Clone) dissociate(ctx context.Context, l *loan) (unchanged bool, err error) {
	if c.Depth > 0 {
		if err := c.dropTagsBeyondDepth(ctx); err != nil {
			return false, err
		}
	}
	refs, err := c.refs(ctx)
	if err != nil {
		return false, err
	}
	stored, err := disk.ReadLimited(filepath.Join(l.repo(), refsFile), refsLimit)
	// A full mirror can have the refs of a shallow clone, and more history.
	if err != nil || refs != string(stored) || c.Depth > 0 && !l.isOwn {
		return false, c.repack(ctx)
	}
	// The loan is the copy of just such a clone, and copying beats repacking.
	for _, f := range l.from.Files {
		if isObject(f.Path) {
			if err := copyFile(f.in(l.repo()), f.in(c.gitDir()), 0o444); err != nil {
				return false, err
			}
		}
	}
	return true, nil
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

// refs returns the clone's refs in the form of a packed-refs file.
func (c Clone) refs(ctx context.Context) (string, error) {
	return c.git(ctx, "", "for-each-ref", "--format=%(objectname) %(refname)")
}

// repack writes one pack of all that is reachable, and fails if any is missing.
// The source has chosen the deltas, so none is searched for.
func (c Clone) repack(ctx context.Context) error {
	_, err := c.git(ctx, "", "repack", "-a", "-d", "-n", "--quiet", "--window=0")
	return err
}

// store starts a mirror from a plain clone.
func (c Clone) store(ctx context.Context, l *loan) error {
	// The user's own alternates may hold a part of it.
	if err := c.repack(ctx); err != nil {
		return err
	}
	return c.publish(ctx, l)
}

// publish makes the mirror a copy of the clone, which has been repacked.
func (c Clone) publish(ctx context.Context, l *loan) error {
	refs, err := c.refs(ctx)
	if err != nil || refs == "" {
		return err
	}
	if partial, _ := fs.Glob(os.DirFS(c.gitDir()), "objects/pack/*.promisor"); len(partial) > 0 { // the pattern is valid
		return errors.New("the user's configuration has made it a partial clone")
	}
	paths, err := keptFiles(c.gitDir())
	if err = errors.Join(err, l.empty()); err != nil {
		return err
	}
	for _, path := range paths {
		if f := (file{Path: path}); path != refsFile {
			if err := copyFile(f.in(c.gitDir()), f.in(l.repo()), disk.FileMode); err != nil {
				return err
			}
		}
	}
	if err := disk.ReplaceUnflushed(filepath.Join(l.repo(), refsFile), []byte(refs), disk.FileMode); err != nil {
		return err
	}
	return l.publish(ctx, nil)
}
