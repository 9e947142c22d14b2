package gitmirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

// loanLock is held for as long as its loan is in use.
const loanLock = "lock"

// A loan is a private copy of a mirror, or an empty one to start it with.
type loan struct {
	store Store
	key   key
	turn  *turn
	dir   string // holds repo, and what publish moves
	lock  *lockfile.Lock

	from  manifest // of the mirror that it copies; zero if it is empty
	isOwn bool     // that is the key's mirror, and not a relative's
}

// borrow waits for the turn and makes a loan. request names what the caller is
// going to ask of the source. If audit is not nil, a mirror has to pass it.
func (s Store) borrow(ctx context.Context, k key, request string, audit func(*loan) error) (*loan, error) {
	turn, err := s.awaitTurn(ctx, k, request)
	if err != nil {
		return nil, err
	}
	l := &loan{store: s, key: k, turn: turn, dir: s.shelf().WorkPath(shelf.Key(k.dirName()))}
	_, _ = s.sweepFamily(ctx, k.family, false) // Sweep reports what cannot be removed
	if err = disk.MkdirAll(l.dir, disk.DirMode); err == nil {
		opts := lockfile.Options{Purpose: "using the mirror of " + k.name}
		l.lock, err = lockfile.Acquire(ctx, filepath.Join(l.dir, loanLock), opts)
	}
	if err == nil {
		err = l.fill(ctx, audit)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	if l.isOwn && turn.servedMeanwhile() {
		turn.release() // there is nothing to download, so nobody needs to wait
	}
	return l, nil
}

func (l *loan) repo() string  { return filepath.Join(l.dir, "repo") }
func (l *loan) isEmpty() bool { return len(l.from.Files) == 0 }

func (l *loan) close() {
	l.turn.release()
	if l.lock != nil {
		_ = l.lock.Release() // first, since NFS and Windows keep a file that is open
	}
	_ = os.RemoveAll(l.dir) // the next sweep tries again
}

// fill copies the best mirror that is intact, if there is one.
func (l *loan) fill(ctx context.Context, audit func(*loan) error) error {
	names, err := l.store.relatives(l.key)
	if err != nil {
		return err
	}
	for _, name := range names {
		err := l.link(l.store.path(name))
		if err == nil && audit != nil {
			err = audit(l)
		}
		l.isOwn = name == l.key.dirName()
		if err == nil || l.isOwn && !errors.Is(err, errDamaged) {
			return err
		}
		l.store.warn(ctx, "passing over a mirror", l.key, err)
		if err := l.empty(); err != nil {
			return err
		}
	}
	return nil
}

// relatives returns the mirrors that a loan can start from, best first: its
// own, the full one of the same source, and the rest of the family.
func (s Store) relatives(k key) ([]string, error) {
	names, err := disk.List(s.Dir)
	names = slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, k.family) || !mirrorName.MatchString(name)
	})
	full := k
	full.variant = ""
	for _, best := range []string{full.dirName(), k.dirName()} {
		if at := slices.Index(names, best); at >= 0 {
			names = slices.Insert(slices.Delete(names, at, at+1), 0, best)
		}
	}
	// Another's shallow mirror would make git claim history that it lacks.
	return slices.DeleteFunc(names, func(name string) bool {
		return name != k.dirName() && disk.Exists(s.path(name, shallowFile))
	}), err
}

// link needs the turn.
func (l *loan) link(mirror string) error {
	m, err := readManifest(mirror)
	if err != nil {
		return err
	}
	recorded, now := slices.Clone(m.Files), time.Now()
	for i, f := range recorded {
		due := m.History.has(f.Path) && f.isDue(now)
		if m.Files[i].Modified, err = f.check(mirror, due); err != nil {
			return err
		}
		if due {
			m.Files[i].noteCheck(now)
		}
		if err := linkFile(f.in(mirror), f.in(l.repo())); err != nil {
			return asDamage(err)
		}
	}
	// Git touches a pack in place of writing an object that it has, as at a commit in a clone that shares it.
	if !slices.Equal(m.Files, recorded) && l.turn.lock.Check() == nil {
		_ = disk.WriteHint(filepath.Join(mirror, manifestFile), m) // or else the next use reads that pack too
	}
	l.from = m
	return makeRepository(l.repo(), hashOf(l.repo()))
}

func (l *loan) empty() error {
	l.from, l.isOwn = manifest{}, false
	return os.RemoveAll(l.repo())
}

// hasOtherModes reports that a chmod in a clone has reached a pack, so that no new clone would link to it.
func (l *loan) hasOtherModes() bool {
	return slices.ContainsFunc(l.from.Files, func(f file) bool {
		info, err := os.Lstat(f.in(l.store.path(l.key.dirName())))
		return err == nil && f.Mode != 0 && info.Mode() != f.Mode
	})
}

// publish makes the loan the mirror, unless it has nothing new or another has
// the turn. known are the records that still hold for its files.
func (l *loan) publish(ctx context.Context, known []file, h history) error {
	files, err := describe(l.repo(), known)
	if err != nil {
		return err
	}
	if l.isOwn && slices.EqualFunc(files, l.from.Files, file.sameContent) {
		return l.turn.finish()
	}
	if !l.turn.retake(ctx) {
		return nil
	}
	next, mirror := filepath.Join(l.dir, "next"), l.store.path(l.key.dirName())
	for _, f := range files {
		if err := linkFile(f.in(l.repo()), f.in(next)); err != nil {
			return err
		}
	}
	// Nothing waits for the disk. After a power cut the checksums tell, and the price is a download.
	err = errors.Join(
		makeRepository(next, hashOf(next)),
		disk.WriteHint(filepath.Join(next, manifestFile), manifest{formatVersion, l.key.name, files, h}),
		disk.ShareTree(next))
	if err != nil {
		return err
	}
	if _, err := readManifest(mirror); err != nil && !errors.Is(err, errDamaged) {
		return err // a later release has been here
	}
	held := func() error { return errors.Join(l.lock.Check(), l.turn.lock.Check()) }
	if err := l.store.shelf().Replace(next, mirror, held); err != nil {
		return err
	}
	return l.turn.finish()
}

// makeRepository turns packs and refs into a bare repository. git init would
// bring in the user's templates and default formats.
func makeRepository(repo, hash string) error {
	config := "[core]\n\tbare = true\n"
	if hash == "sha256" {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	return errors.Join(
		disk.MkdirAll(filepath.Join(repo, "refs"), disk.DirMode),
		disk.MkdirAll(filepath.Join(repo, "objects"), disk.DirMode),
		disk.ReplaceUnflushed(filepath.Join(repo, "config"), []byte(config), disk.FileMode),
		disk.ReplaceUnflushed(filepath.Join(repo, "HEAD"), []byte("ref: refs/heads/main\n"), disk.FileMode))
}

// hashOf tells a repository's hash function by the names of its packs.
func hashOf(repo string) string {
	packs, _ := os.ReadDir(filepath.Join(repo, "objects", "pack")) // git reports what cannot be read
	if slices.ContainsFunc(packs, func(pack fs.DirEntry) bool { return len(pack.Name()) > 64 }) {
		return "sha256"
	}
	return "sha1"
}
