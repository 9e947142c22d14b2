// Package alive answers "is any process of that run left?".
//
// A pid cannot tell: it names one process of a tree, is reused, and means nothing
// in another container. So a run's processes inherit a locked descriptor, its
// [Hold]. The kernel keeps the lock until the last of them has ended, whether or
// not the runner lives, and anyone who can open the file can [Ask].
//
// A process that closes descriptors which it does not know, as the children of
// Python's subprocess do, is not seen.
package alive

import (
	"os"
	"sync"
)

// A Lock is an flock that this process has, such as a lockfile.Lock that was
// taken with Inherit.
type Lock interface {
	// File returns the locked descriptor, or nil if no child can inherit it.
	File() *os.File
	// Release closes that descriptor.
	Release() error
}

// A Hold is what a run's processes keep open, as proof that they live. It is safe
// for concurrent use. A nil Hold has nothing to pass on or to release.
type Hold struct {
	mu      sync.Mutex
	lock    Lock     // nil once released
	witness *os.File // see [Hold.AddWitness]
}

// New takes over lock. The caller ends with [Hold.Release] or [Hold.Revoke].
func New(lock Lock) *Hold { return &Hold{lock: lock} }

// LockFile takes over file, which is open for writing, and locks it exclusively.
// It waits, since someone may be asking. If locked is false, as where nothing is
// [Supported], the file's being free says nothing about the run.
func LockFile(file *os.File) (hold *Hold, locked bool) {
	return New(plainFile{file}), lockExclusively(file) == nil
}

// OfFile takes over a file that [TryLockFile] has locked.
func OfFile(file *os.File) *Hold { return New(plainFile{file}) }

type plainFile struct{ file *os.File }

func (f plainFile) File() *os.File { return f.file }
func (f plainFile) Release() error { return f.file.Close() }

// Release gives up this process's share. The lock stays with those that have
// inherited it, so this is how to end a run that was killed or stopped. The error
// is the Lock's own. Further calls of Release or Revoke do nothing.
func (h *Hold) Release() error { return h.end(false) }

// Revoke is [Hold.Release] for a run that ended by itself: it frees the lock in
// every process. What such a run leaves, such as a tunnel or a credential cache,
// can stay for days, and would pass for the run all that time.
//
// It destroys the evidence, so never revoke while the tool itself may be running.
// A witness cannot be revoked.
func (h *Hold) Revoke() error { return h.end(true) }

func (h *Hold) end(forAll bool) error {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	lock := h.lock
	if lock == nil {
		return nil
	}
	h.lock = nil
	if file := lock.File(); forAll && file != nil {
		unlock(file)
	}
	if h.witness != nil {
		_ = h.witness.Close() // nothing was written
	}
	return lock.Release()
}
