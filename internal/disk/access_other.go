//go:build !unix

package disk

import (
	"io/fs"
	"os"
)

const noFollow = 0

func isMine(fs.FileInfo) bool { return false }

func isOwner(fs.FileInfo) bool { return false }

func haveSameOwners(_, _ fs.FileInfo) bool { return false }

// NameCount returns 1: this system does not tell.
func NameCount(fs.FileInfo) uint64 { return 1 }

func shareWithWriters(*os.File) {}
