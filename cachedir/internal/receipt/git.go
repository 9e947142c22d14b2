package receipt

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/gitmirror"
)

// Git runs the tool's git, and returns its standard output. It is nil where there is none.
type Git gitmirror.Git

// checkWritten fails if git could not write a file of the checkout, as on a full
// disk. git checkout then exits 0, and only the index tells: it has no time for
// that file. Comparing content instead would run the user's filters.
func (git Git) checkWritten(ctx context.Context, dir string) error {
	if git == nil {
		return nil
	}
	out, err := git(ctx, "", "--git-dir", filepath.Join(dir, ".git"), "-c", "core.fsmonitor=false", "ls-files", "-t", "--stage", "--debug")
	if errors.Is(err, gitfail.NoRepository) {
		return nil // an archive can hold anything by that name
	} else if err != nil {
		return err
	}
	var isFile bool
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, " ") {
			isFile = strings.HasPrefix(line, "H 100") || strings.HasPrefix(line, "H 120")
		} else if isFile && strings.TrimSpace(line) == "mtime: 0:0" {
			return errors.New("git could not write all of its files: make room on the disk, and run init again")
		}
	}
	return nil
}
