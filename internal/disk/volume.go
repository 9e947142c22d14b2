package disk

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

// Now returns the time that a file written in dir would get, which is the only
// time to compare with the times of files there. On a network volume that is
// the server's, and Now learns it by touching dir.
func Now(dir string) (time.Time, error) {
	if !IsRemote(dir) {
		return time.Now(), nil
	}
	if err := Touch(dir); err != nil {
		return time.Time{}, err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// unprovenLifetime is longer than any init, fill or fetch.
const unprovenLifetime = 24 * time.Hour

// MayBeUsedElsewhere reports that a free lock does not show path to be unused: the
// volume's locks do not reach other hosts, and path has changed within a day.
func MayBeUsedElsewhere(path string) bool {
	if !errors.Is(CheckLocks(path), errors.ErrUnsupported) {
		return false
	}
	now, nowErr := Now(filepath.Dir(path))
	refreshErr := Refresh(path)
	info, err := os.Lstat(path)
	return errors.Join(nowErr, refreshErr, err) != nil || now.Sub(info.ModTime()) < unprovenLifetime
}
