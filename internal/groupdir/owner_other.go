//go:build !unix

package groupdir

import "io/fs"

const noFollow = 0

func isMine(fs.FileInfo) bool { return false }

func isOwner(fs.FileInfo) bool { return false }
