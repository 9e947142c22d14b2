// Package formatversion refuses a stored file that a later release wrote.
// Rewriting it would lose what this release cannot read.
package formatversion

import "fmt"

// Check returns an error that names path if its version, found, is above the
// newest one known. Whether a lower version is valid is the caller's matter.
func Check(path string, found, known int) error {
	if found <= known {
		return nil
	}
	return fmt.Errorf("%s has format version %d, and this program reads up to version %d: upgrade procsafe, or use another directory",
		path, found, known)
}
