//go:build !unix

package unchanged

import "io/fs"

// linkCount returns 1: this system does not tell.
func linkCount(fs.FileInfo) uint64 { return 1 }
