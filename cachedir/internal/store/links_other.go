//go:build !unix

package store

import "io/fs"

func hasOtherNames(fs.FileInfo) bool { return false }
