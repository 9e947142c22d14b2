//go:build !unix

package volume

import (
	"os"
	"time"
)

// Touch sets the times of path to [Now].
func Touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}
