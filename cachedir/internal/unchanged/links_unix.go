//go:build unix

package unchanged

import (
	"io/fs"
	"syscall"
)

// linkCount returns the number of a file's names.
func linkCount(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return uint64(stat.Nlink) //nolint:unconvert // its type varies
	}
	return 1
}
