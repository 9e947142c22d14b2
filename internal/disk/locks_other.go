//go:build !linux && !darwin && !freebsd

package disk

import (
	"errors"
	"fmt"
	"runtime"
)

// CheckLocks returns nil on Windows, whose file servers enforce locks. On other
// systems it cannot tell, and the error matches [errors.ErrUnsupported].
func CheckLocks(string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return fmt.Errorf("%s cannot tell whether a volume's locks reach other hosts: %w", runtime.GOOS, errors.ErrUnsupported)
}
