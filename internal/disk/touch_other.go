//go:build !unix

package disk

import (
	"os"
	"time"
)

// Touch sets the times of path to [Now].
func Touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}
