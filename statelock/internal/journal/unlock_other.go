//go:build !unix

package journal

import "os"

// unlockForAll has nothing to do where no lock is inherited.
func unlockForAll(*os.File) {}
