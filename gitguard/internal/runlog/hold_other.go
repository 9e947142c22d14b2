//go:build !unix

package runlog

import "os"

// A child inherits no lock here.
func hold(*os.File) bool   { return false }
func isHeld(*os.File) bool { return false }
