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
