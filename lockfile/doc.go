// Package lockfile provides file locks that exclude goroutines as well as
// processes, and whose waits are fair, instant and cancellable.
//
// A lock is an flock(2) on the named file (LockFileEx on Windows), so it also
// excludes programs that use flock(1) or gofrs/flock. The kernel frees the
// lock of a holder that dies: there is no stale state to clean up. The lock
// file is never written to and never removed. One file is one lock, however
// its path is spelt.
//
// # Order
//
// Waiters are served in the order of their arrival, so a waiting writer keeps
// later readers out. Only a waiter whose process is stopped is passed over,
// after about half a second. As with [sync.RWMutex], a reader must therefore
// not wait for a second shared lock on the same file: a writer may have come
// between them.
//
// # Files
//
// Beside the lock file NAME, the package keeps one side file, NAME.procsafe,
// through which processes queue and name themselves. For a symbolic link it
// lies beside the target. [AcquireSlot] keeps slot-0, slot-1 and so on in its
// directory, with their side files and slots.procsafe.
//
// Exclusion never depends on a side file. Where there can be none (a
// read-only directory, a system other than Linux), goroutines still take
// turns, processes are served in the kernel's order, and holders are unknown.
package lockfile
