//go:build unix

package disk

import (
	"io/fs"
	"os"
	"syscall"
)

// O_NONBLOCK, so that a FIFO put in a file's place cannot hang the open.
const noFollow = syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// isMine is always true for root, whose files NFS may give to "nobody".
func isMine(info fs.FileInfo) bool { return os.Geteuid() == 0 || isOwner(info) }

func isOwner(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

func haveSameOwners(a, b fs.FileInfo) bool {
	statA, statB := a.Sys().(*syscall.Stat_t), b.Sys().(*syscall.Stat_t)
	return statA.Uid == statB.Uid && statA.Gid == statB.Gid
}

// NameCount returns the number of a file's hard links.
func NameCount(info fs.FileInfo) uint64 {
	return uint64(info.Sys().(*syscall.Stat_t).Nlink) //nolint:unconvert // its type varies
}
