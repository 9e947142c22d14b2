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

// shareWithWriters does what it can: the file works for its creator regardless.
func shareWithWriters(created *os.File) {
	const groupWrites, allWrite = 0o020, 0o002
	dir, err := os.Stat(Parent(created.Name()))
	if err != nil {
		return
	}
	alreadyShared := dir.Mode()&sharedDir == sharedDir // by Mkdir or OpenFile
	likeTmp := dir.Mode()&fs.ModeSticky != 0 && dir.Mode()&allWrite != 0
	if dir.Mode()&groupWrites == 0 || alreadyShared || likeTmp {
		return
	}
	info, err := created.Stat()
	if err != nil {
		return
	}
	var grant fs.FileMode
	if created.Chown(-1, int(dir.Sys().(*syscall.Stat_t).Gid)) == nil {
		grant |= 0o070
	}
	if dir.Mode()&allWrite != 0 {
		grant |= 0o077
	}
	if info.IsDir() {
		grant |= dir.Mode() & fs.ModeSticky
	} else {
		grant &^= 0o011
	}
	_ = created.Chmod(info.Mode() | grant)
}
