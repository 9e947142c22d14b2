package gitmirror

import (
	"os"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// A mirror holds what it took credentials to fetch. In a group's directory, package
// groupdir gives the group the same.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

// makePrivate closes the mirrors that an earlier release has left open to all, unless
// another user shares them. Dir is the caller's, and keeps its mode.
func (s Store) makePrivate() {
	turns := s.path(turnsDir)
	if !disk.IsExposed(turns) || disk.HasOthersFiles(turns) {
		return
	}
	entries, _ := os.ReadDir(s.Dir) // the fetch meets the same fault
	for _, entry := range entries {
		if _, err := os.Lstat(s.path(entry.Name(), manifestFile)); err == nil && strings.HasSuffix(entry.Name(), ".git") {
			disk.MakePrivate(s.path(entry.Name()))
		}
	}
	disk.MakePrivate(s.path(loansDir))
	disk.MakePrivate(turns) // last, as it tells that all is done
}
