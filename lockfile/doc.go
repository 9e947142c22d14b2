// Package lockfile provides file locks that exclude goroutines as well as
// processes, and whose waits are fair, instant and cancellable. A bare flock
// cannot be cancelled, lets readers starve a writer, and names no holder.
//
// # Mechanism
//
// A lock is an flock(2) on the named file (LockFileEx on Windows), so it also
// excludes programs that use flock(1) or gofrs/flock. The file is never
// written to, and one file is one lock, however its path is spelt. Processes
// queue and name themselves in a side file, NAME.procsafe. They are served in
// the order of arrival; only one that is stopped is passed over.
//
// # Why it is safe
//
// Exclusion rests on the flock alone, and the kernel frees that of a holder
// that dies, so nothing is ever stale. A lock is handed out only after checking
// that its path still names the locked file.
//
// # What it does not promise
//
// Whoever deletes a held lock file, other than by [Remove], lets a second holder
// in, and so does an NFS v4 server that has lost touch with this host:
// [Lock.Check] tells. Some volumes keep locks on one host: [CheckVolume] tells.
// As with [sync.RWMutex], a reader must not wait for a second shared lock on
// the same file: a writer may have come between them. Where there can be no
// side file (a read-only directory, gVisor, a system other than Linux),
// processes are served in the kernel's order and holders are unknown.
//
// It does not exclude fcntl locks, such as Terraform's on a local state. Give no lock a name that
// ends in ".procsafe". A process that cannot write the side file still locks, but later waiters do
// not see it. On NFS an exclusive lock needs write access, a hand-off can take seconds, and hosts
// keep their order only if their clocks are within half a second. On Windows an exclusive lock
// makes the file's first byte unreadable.
//
// # Costs
//
// A held lock keeps two descriptors open. A blocked flock cannot be interrupted, so cancelled waits
// leave up to two threads and three descriptors for one lock, until it is free. A stopped waiter
// delays those behind it once, by 0.6 seconds.
package lockfile
