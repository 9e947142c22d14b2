//go:build !unix

package tree

import "io/fs"

func hasOtherNames(fs.FileInfo) bool { return false }
