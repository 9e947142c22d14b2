//go:build !unix

package disk

import "io/fs"

const noFollow = 0

func isMine(fs.FileInfo) bool { return false }

func isOwner(fs.FileInfo) bool { return false }

func haveSameOwners(_, _ fs.FileInfo) bool { return false }

// HasOtherNames reports false: this system does not tell.
func HasOtherNames(fs.FileInfo) bool { return false }
