//go:build unix

package tree

import "golang.org/x/sys/unix"

// changeTime returns the time of the last change, which no program can set back.
func changeTime(path string) int64 {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return 0
	}
	return stat.Ctim.Nano()
}
