//go:build !unix

// Package inherited ends file locks that child processes have inherited.
package inherited

import "os"

// Supported reports whether a child can inherit a file lock on this system.
const Supported = false

// UnlockForAll does nothing, since no lock is inherited here.
func UnlockForAll(*os.File) {}
