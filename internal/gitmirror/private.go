package gitmirror

import (
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// makePrivate closes the mirrors that an earlier release has left open to all, unless
// another user shares them: they hold what it took credentials to fetch. Dir is the caller's, and keeps its mode.
func (s Store) makePrivate() {
	turns := s.path(turnsDir)
	if !disk.IsExposed(turns) || disk.HasOthersFiles(turns) {
		return
	}
	for _, name := range disk.Names(s.Dir) {
		if strings.HasSuffix(name, ".git") && disk.Exists(s.path(name, manifestFile)) {
			disk.MakePrivate(s.path(name))
		}
	}
	disk.MakePrivate(s.path(loansDir))
	disk.MakePrivate(turns) // last, as it tells that all is done
}
