package checkout

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/filestamp"
)

// A kill, a full disk or a power cut spoils a file in whole blocks.
const smallestBlock = 512

// A touched file is one that a checkout may have written.
type touched struct {
	change
	stamp   filestamp.Stamp
	symlink bool
}

// removeWritten removes each file that the checkout wrote, wholly or in part,
// and that is not as HEAD has it. arrived means that HEAD is the new commit.
func removeWritten(ctx context.Context, t Tree, changes []change, begun Unfinished, arrived bool) error {
	var files, written []touched // removed last, since .gitattributes may be among them
	var regular strings.Builder
	for _, c := range changes {
		info, full, err := lstatInTree(t, c.path)
		if err != nil {
			return err
		}
		if info == nil || !info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		stamp, err := filestamp.Of(full)
		if err != nil {
			return err
		}
		file := touched{change: c, stamp: stamp, symlink: !info.Mode().IsRegular()}
		recent := changedSince(stamp, begun.Since)
		switch {
		case recent && t.Mode >= Discard && c.head.isFile(), !recent && begun.Rebuilt:
			written = append(written, file)
		case recent || arrived && begun.From != "" && c.head != c.other: // it may have failed to remove or replace the old version
			if files = append(files, file); !file.symlink {
				regular.WriteString(quotePath(c.path) + "\n")
			}
		}
	}
	out, err := t.feed(ctx, regular.String(), "hash-object", "--stdin-paths")
	if err != nil {
		return err
	}
	hashes := strings.Fields(out)
	for _, file := range files {
		var hash string
		if !file.symlink && len(hashes) > 0 {
			hash, hashes = hashes[0], hashes[1:]
		}
		if ours, err := wasWritten(ctx, t, file, hash); err != nil {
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

func changedSince(stamp filestamp.Stamp, since time.Time) bool {
	if stamp.Changed.Nanosecond() == 0 { // a file system that counts whole seconds
		since = since.Truncate(time.Second)
	}
	return !stamp.Changed.Before(since)
}

// wasWritten reports whether the file is one of its two versions, or what is
// left of one. Removing it then loses nothing that git does not have.
func wasWritten(ctx context.Context, t Tree, file touched, hash string) (bool, error) {
	versions := slices.DeleteFunc([]entry{file.other, file.head}, func(version entry) bool {
		return !version.isFile() || file.symlink && version.mode != symlinkMode
	})
	if slices.ContainsFunc(versions, func(version entry) bool { return version.object == hash }) {
		// One that is as HEAD has it stays, with whatever mode it was given.
		return hash != file.head.object || file.other.object == hash && file.other.mode != file.head.mode, nil
	}
	content, err := readInTree(t, file.path)
	if err != nil {
		return false, err
	}
	for _, version := range versions {
		if !file.symlink && content == "" {
			return true, nil
		}
		whole, err := contentOf(ctx, t, file.path, version)
		if err != nil || isRemnant(content, whole) {
			return err == nil, err
		}
	}
	return false, nil
}

// isRemnant reports whether content can be an unfinished write of whole: each
// block is right or was never stored, and it does not end as an edit would.
func isRemnant(content, whole string) bool {
	if len(content) > len(whole) || len(content) < len(whole) && len(content)%smallestBlock != 0 && strings.HasSuffix(content, "\n") {
		return false
	}
	for start := 0; start < len(content); start += smallestBlock {
		end := min(start+smallestBlock, len(content))
		if block := content[start:end]; block != whole[start:end] && strings.Trim(block, "\x00") != "" {
			return false
		}
	}
	return true
}

// contentOf returns what git writes for a version of a file.
func contentOf(ctx context.Context, t Tree, name string, version entry) (string, error) {
	if version.mode == symlinkMode {
		return t.feed(ctx, "", "cat-file", "blob", version.object)
	}
	return t.feed(ctx, "", "cat-file", "--filters", "--path="+name, version.object)
}

// readInTree returns a file's content, or a link's target.
func readInTree(t Tree, name string) (string, error) {
	full := filepath.Join(t.Dir, name)
	if target, err := os.Readlink(full); err == nil {
		return target, nil
	}
	content, err := os.ReadFile(full)
	return string(content), err
}

// isVersion reports whether a file holds the version, as stored or as git writes it.
func isVersion(ctx context.Context, t Tree, name string, version entry) (bool, error) {
	info, _, err := lstatInTree(t, name)
	if info == nil || !version.isFile() || !info.Mode().IsRegular() && version.mode != symlinkMode || info.IsDir() {
		return false, err
	}
	content, err := readInTree(t, name)
	if err != nil {
		return false, err
	}
	if stored, err := t.feed(ctx, "", "cat-file", "blob", version.object); err != nil || stored == content {
		return err == nil, err
	}
	whole, err := contentOf(ctx, t, name, version)
	return err == nil && content == whole, err
}

func removeUnchanged(t Tree, file touched) error {
	full := filepath.Join(t.Dir, file.path)
	if stamp, err := filestamp.Of(full); err != nil || !stamp.Same(file.stamp) {
		return err // without one, it is an edit after all
	}
	return gitdir.RemoveBelow(t.Dir, full, (*os.Root).Remove)
}

// quotePath quotes as git unquotes, for a command that has no -z.
func quotePath(name string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(name) + `"`
}
