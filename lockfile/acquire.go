package lockfile

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/procsafe/procsafe/internal/spans"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// maxRestarts ends the chase of a file that is never the same twice.
const maxRestarts = 10000

// A request is one call of Acquire or AcquireSlot.
type request struct {
	ctx           context.Context
	path          string
	opts          Options
	started       time.Time
	wait          *spans.Span // nil until it has had to wait
	announced     bool        // OnWait has been called
	volumeChecked bool
	neverCreate   bool // for Remove
}

func newRequest(ctx context.Context, path string, opts Options) *request {
	return &request{ctx: ctx, path: path, opts: opts, started: time.Now()}
}

// run calls take, and again whenever the file changed under it.
func (r *request) run(take func() (*Lock, error)) (_ *Lock, err error) {
	defer func() {
		if r.wait != nil {
			r.wait.End(err)
		}
	}()
	path, err := absolute(r.path)
	if err != nil {
		return nil, annotate(`"`+r.path+`"`, err)
	}
	r.path = path
	for range maxRestarts {
		if err := r.ctx.Err(); err != nil {
			return nil, annotate(path, err)
		}
		lock, err := take()
		if !errors.Is(err, ErrReplaced) {
			return lock, annotate(path, explain(err))
		}
		r.opts.logger().DebugContext(r.ctx, "the lock file was replaced; taking the new one", "path", path)
	}
	return nil, annotate(path, errors.New(
		"the file keeps changing: something replaces it, or its file system has no stable inode numbers"))
}

// lockFile takes the lock on the file that the path names now: at once if it
// is free and nobody waits, and otherwise after those who came earlier.
func (r *request) lockFile() (*Lock, error) {
	file, err := r.locate(r.path)
	if err != nil {
		return nil, err
	}
	if r.opts.NoWait {
		return r.lockNow(file)
	}
	openSide := func() *sidefile.File { return r.openSide(file.resolved, file.id.inode) }
	w := newWaiter(r, file.id, openSide, file.holders)
	defer w.leave()
	lock, err := w.tryOrEnqueue(func() (*Lock, error) {
		side := openSide()
		if len(side.Waiting()) > 0 {
			side.Close()
			return nil, nil
		}
		return r.tryWith(file, side)
	})
	if lock != nil || err != nil {
		return lock, err
	}
	if err := w.awaitEarlierWaiters(file); err != nil {
		return nil, err
	}
	return w.awaitHolders(file)
}

// try returns neither a lock nor an error if the lock is taken, as do all
// functions whose names start so.
func (r *request) try(file target) (*Lock, error) {
	return r.tryWith(file, r.openSide(file.resolved, file.id.inode))
}

func (r *request) tryWith(file target, side *sidefile.File) (*Lock, error) {
	locked, err := flockFile(file.resolved, r.opts, false)
	if locked == nil {
		side.Close()
		return nil, err
	}
	side.PrepareHolder(r.opts.Purpose, r.opts.Shared)
	return newLock(file, descriptors{side, locked, r.opts.Shared, r.opts.Inherit})
}

// newLock checks that what was locked is still the file at the path: a lock
// on a file that was removed meanwhile keeps nobody out. It takes over fds.
func newLock(file target, fds descriptors) (*Lock, error) {
	info, err := fds.locked.Stat()
	if err == nil && !file.is(info) {
		err = ErrReplaced
	}
	if file.info = info; err == nil {
		err = file.verify()
	}
	if err != nil {
		_ = fds.close() // err is the cause
		return nil, err
	}
	fds.side.ShowHolder()
	lock := &Lock{file: file, fds: &fds}
	held.Store(lock, nil)
	return lock, nil
}

// openSide opens or creates a side file, and returns nil if there can be none.
func (r *request) openSide(lockPath string, key uint64) *sidefile.File {
	side, err := sidefile.Open(lockPath, key, true)
	if errors.Is(err, fs.ErrNotExist) {
		if err = disk.CreateForWriters(sidefile.Path(lockPath)); err == nil {
			side, err = sidefile.Open(lockPath, key, true)
		}
	} else if err != nil {
		side, err = sidefile.Open(lockPath, key, false)
	}
	if errors.Is(err, sidefile.ErrForeign) {
		r.opts.logger().Info("locking without a side file", "path", sidefile.Path(lockPath), "reason", err)
	} else if err != nil {
		r.opts.logger().Debug("locking without a side file", "path", sidefile.Path(lockPath), "reason", err)
	}
	return side
}

// descriptors are what a lock keeps open. The side file opens first and closes
// last, so that a fork that copies the one descriptor copies the other too.
type descriptors struct {
	side            *sidefile.File
	locked          *lockedFile
	shared, inherit bool
}

func (d descriptors) close() error {
	defer d.side.Close()
	if d.locked == nil {
		return nil
	}
	if !d.inherit {
		return d.locked.unlock()
	}
	// Unlocking would take the lock from the children too.
	d.side.Raise(sidefile.ForkedCopy)
	if err := d.locked.Close(); !errors.Is(err, fs.ErrClosed) {
		return err
	}
	return nil // the caller closed File once its child had started
}
