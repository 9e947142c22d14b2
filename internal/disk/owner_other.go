//go:build !unix

package disk

import "io/fs"

const noFollow = 0

func isMine(fs.FileInfo) bool { return false }

func isOwner(fs.FileInfo) bool { return false }
