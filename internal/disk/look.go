package disk

import (
	"time"
)

// ReadFresh is [ReadLimited] that sees what another host has just written.
func ReadFresh(path string, limit int64) ([]byte, error) {
	if err := Refresh(path); err != nil {
		return nil, err
	}
	return ReadLimited(path, limit)
}

// Names is [List] for where a name that is missed does no harm: a directory that
// cannot be read is empty.
func Names(dir string) []string {
	names, _ := List(dir)
	return names
}

// Modified is [ModTime] for where a file that cannot be looked at may pass for absent.
func Modified(path string) time.Time {
	modified, _ := ModTime(path)
	return modified
}
