// Package volume deals with what differs when several hosts mount one volume:
// each caches look-ups, each has its own clock, and a mount option can keep
// locks from reaching the others. On a local disk its functions cost a system
// call or two.
package volume

import (
	"os"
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
