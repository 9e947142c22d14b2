package lockfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/gofrs/flock"
)

// A claim is one attempt to lock a file and, if it succeeds, what the Lock
// keeps open.
type claim struct {
	site   site
	opts   Options
	side   *sideFile
	handle handle
	draft  draft
}

func newClaim(site site, opts Options) *claim {
	// The side file opens first and closes last, so that a fork that copies
	// the lock's descriptor copies this one too.
	c := &claim{site: site, opts: opts, side: site.openSide()}
	if opts.Inherit {
		c.handle = &inheritable{path: site.file}
	} else {
		c.handle = newPrivate(site.file)
	}
	return c
}

func (c *claim) lock(wait bool) (bool, error) {
	for {
		locked, err := c.handle.lock(c.opts.Shared, wait)
		if errors.Is(err, fs.ErrNotExist) {
			return false, ErrReplaced
		}
		if !errors.Is(err, syscall.EINTR) {
			return locked, err
		}
	}
}

func (c *claim) writeRecord() { c.draft = c.side.write(newRecord(c.opts)) }

func (c *claim) tryOnce() (*Lock, error) {
	locked, err := c.lock(false)
	if locked {
		c.writeRecord()
	}
	return c.conclude(locked, err)
}

// conclude turns the outcome of lock into a Lock, or else drops the claim.
func (c *claim) conclude(locked bool, err error) (*Lock, error) {
	var info fs.FileInfo
	if locked && err == nil {
		info, err = c.lockedFile()
	}
	if !locked || err != nil {
		_ = c.handle.close() // err is the cause
		c.side.close()
		return nil, err
	}
	c.side.vouch(c.draft)
	lock := &Lock{path: c.site.path, info: info, claim: c}
	held.Store(lock, nil)
	return lock, nil
}

// lockedFile returns ErrReplaced unless that is the file that was meant.
func (c *claim) lockedFile() (fs.FileInfo, error) {
	info, err := c.handle.stat()
	if err != nil {
		return nil, err
	}
	if !c.site.is(info) {
		return nil, ErrReplaced
	}
	return info, verifyIdentity(c.site.path, info)
}

func (c *claim) drop() error {
	if !c.opts.Inherit {
		defer c.side.close()
		return c.handle.close()
	}
	c.side.mark(markForked)
	defer c.side.closeLeavingMark()
	return c.handle.close()
}

// A handle is one descriptor's worth of the system's lock.
type handle interface {
	lock(shared, wait bool) (bool, error)
	stat() (fs.FileInfo, error)
	file() *os.File
	close() error
}

// private is a lock that no child inherits. Each has a Flock of its own, since
// goroutines that share one do not exclude each other.
type private struct{ flock *flock.Flock }

func newPrivate(path string) private { return private{flock.New(path, flock.SetFlag(openFlags))} }

func (p private) lock(shared, wait bool) (bool, error) {
	switch {
	case shared && wait:
		return true, p.flock.RLock()
	case shared:
		return p.flock.TryRLock()
	case wait:
		return true, p.flock.Lock()
	default:
		return p.flock.TryLock()
	}
}

func (p private) stat() (fs.FileInfo, error) { return p.flock.Stat() }
func (p private) file() *os.File             { return nil }
func (p private) close() error               { return p.flock.Unlock() }

// inheritable is a lock that is released by closing, never by unlocking,
// which would take it from the children too.
type inheritable struct {
	path   string
	locked *os.File
}

func (h *inheritable) lock(shared, wait bool) (_ bool, err error) {
	h.locked, err = openLocked(h.path, shared, wait)
	return h.locked != nil, err
}

func (h *inheritable) stat() (fs.FileInfo, error) { return h.locked.Stat() }
func (h *inheritable) file() *os.File             { return h.locked }

func (h *inheritable) close() error {
	if h.locked == nil {
		return nil
	}
	if err := h.locked.Close(); !errors.Is(err, fs.ErrClosed) {
		return err
	}
	return nil // the caller closed File once its child had started
}
