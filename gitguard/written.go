package gitguard

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/filestamp"
)

// A write that is cut off by a kill or a full disk ends on a block boundary.
const smallestBlock = 1024

// A touched file is one that has changed since the checkout began.
type touched struct {
	change
	stamp   filestamp.Stamp
	symlink bool
}

// removeWritten removes each file that the checkout wrote, wholly or in part.
func (s *syncer) removeWritten(ctx context.Context, t tree, changes []change, since time.Time) error {
	var files []touched
	var regular strings.Builder
	for _, c := range changes {
		info, full, ok := lstatInTree(t, c.path)
		if !ok || !info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		if stamp, err := filestamp.Of(full); err == nil && !stamp.Changed.Before(since.Truncate(resolutionOf(stamp))) {
			files = append(files, touched{change: c, stamp: stamp, symlink: !info.Mode().IsRegular()})
			if info.Mode().IsRegular() {
				regular.WriteString(quotePath(c.path) + "\n")
			}
		}
	}
	out, err := s.feed(ctx, t, regular.String(), "hash-object", "--stdin-paths")
	if err != nil {
		return err
	}
	hashes := strings.Fields(out)
	var written []touched // removed last, since .gitattributes may be among them
	for _, file := range files {
		var hash string
		if !file.symlink && len(hashes) > 0 {
			hash, hashes = hashes[0], hashes[1:]
		}
		if ours, err := s.wasWritten(ctx, t, file, hash); err != nil {
			return err
		} else if ours {
			written = append(written, file)
		}
	}
	for _, file := range slices.Backward(written) {
		if err := removeUnchanged(t, file); err != nil {
			return err
		}
	}
	return nil
}

func resolutionOf(stamp filestamp.Stamp) time.Duration {
	if stamp.Changed.Nanosecond() == 0 {
		return time.Second
	}
	return 0
}

// wasWritten reports whether the file is one of its two versions, or a part.
// Removing it then loses nothing that git does not have.
func (s *syncer) wasWritten(ctx context.Context, t tree, file touched, hash string) (bool, error) {
	versions := slices.DeleteFunc([]entry{file.other, file.head}, func(version entry) bool {
		return !version.isFile() || file.symlink && version.mode != symlinkMode
	})
	if slices.ContainsFunc(versions, func(version entry) bool { return version.object == hash }) {
		// One that is as HEAD has it stays, with whatever mode it was given.
		return hash != file.head.object || file.other.object == hash && file.other.mode != file.head.mode, nil
	}
	full := filepath.Join(t.dir, file.path)
	content, err := os.Readlink(full)
	if !file.symlink {
		var raw []byte
		raw, err = os.ReadFile(full)
		content = string(raw)
	}
	if err != nil {
		return false, err
	}
	for _, version := range versions {
		if !file.symlink && content == "" {
			return true, nil
		}
		form := []string{"--filters", "--path=" + file.path}
		if version.mode == symlinkMode {
			form = []string{"blob"}
		}
		whole, err := s.feed(ctx, t, "", slices.Concat([]string{"cat-file"}, form, []string{version.object})...)
		if err != nil {
			return false, err
		}
		if content == whole || len(content)%smallestBlock == 0 && strings.HasPrefix(whole, content) {
			return true, nil
		}
	}
	return false, nil
}

func removeUnchanged(t tree, file touched) error {
	full := filepath.Join(t.dir, file.path)
	if stamp, err := filestamp.Of(full); err != nil || !stamp.Same(file.stamp) {
		return nil // an edit after all
	}
	return removeBelow(t.dir, full, (*os.Root).Remove)
}

// quotePath quotes as git unquotes, for a command that has no -z.
func quotePath(name string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(name) + `"`
}
