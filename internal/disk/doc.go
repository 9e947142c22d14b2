// Package disk is how the library reads and writes its own files.
//
// A record is absent, torn, newer or unreadable, and each calls for something else. One
// that is absent or was torn by a crash is no evidence. One that a later release wrote,
// or that cannot be read, is an error: nothing may be concluded from it, and nothing
// written over it (record.go).
//
// A file is replaced by rename, so that a reader sees the old content or the new and
// never a part (replace.go). What another program wrote is flushed on request (flush.go).
//
// Several hosts may mount one volume. Each caches look-ups and has its own clock, so the
// readers here ask the server, and [Now] is the volume's time (volume.go). On a local disk
// that costs a system call.
//
// Several users may share one directory. It is shared if it is setgid and writable by its
// group, which is what Kubernetes' fsGroup makes of a volume. What is created in one gives
// the group the owner's rights, whatever the umask, and nobody else any more (create.go).
package disk
