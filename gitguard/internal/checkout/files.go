package checkout

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// A view looks at the files of a work tree. It follows no link, since a remote chooses the paths. Its
// first error is kept, and a file that it could not look at seems absent until then.
type view struct {
	top   string
	isDir map[string]bool
	err   error
}

func viewOf(t Tree) *view { return &view{top: t.Dir, isDir: map[string]bool{".": true}} }

func (v *view) full(name string) string { return filepath.Join(v.top, name) }

func (v *view) fail(err error) {
	if v.err == nil && !disk.IsAbsent(err) {
		v.err = err
	}
}

func (v *view) stat(name string) (stamp disk.Stamp, exists bool) {
	if !filepath.IsLocal(name) || !v.hasDirectory(path.Dir(name)) {
		return stamp, false
	}
	stamp, err := disk.Lstat(v.full(name))
	v.fail(err)
	return stamp, err == nil
}

func (v *view) hasDirectory(name string) bool {
	is, known := v.isDir[name]
	if !known {
		stamp, exists := v.stat(name)
		is = exists && stamp.Mode.IsDir() && !strings.EqualFold(path.Base(name), ".git")
		v.isDir[name] = is
	}
	return is
}

// inTheWay returns the files that keep an entry from being written: at its path, above it, or below it.
func (v *view) inTheWay(name string, wanted entry) (files []string) {
	stamp, exists := v.stat(name)
	switch {
	case exists && !stamp.Mode.IsDir():
		return []string{name}
	case exists && wanted.isFile():
		v.fail(fs.WalkDir(os.DirFS(v.top), name, func(below string, file fs.DirEntry, err error) error {
			if err == nil && !file.IsDir() {
				files = append(files, below)
			}
			return err
		}))
	case !exists && wanted != entry{}:
		for dir := path.Dir(name); !v.hasDirectory(dir); dir = path.Dir(dir) {
			if _, exists := v.stat(dir); exists {
				return []string{dir}
			}
		}
	}
	return files
}

func modeOf(stamp disk.Stamp) string {
	switch {
	case stamp.Mode&fs.ModeSymlink != 0:
		return symlinkMode
	case stamp.Mode&0o100 != 0:
		return executableMode
	}
	return fileMode
}

// open reads a file, or a link's target.
func (v *view) open(name string) (io.ReadCloser, error) {
	if target, err := os.Readlink(v.full(name)); err == nil {
		return io.NopCloser(strings.NewReader(target)), nil
	}
	return os.Open(v.full(name))
}

// blobID returns the id that a file has byte for byte, or "" if it cannot be read.
func (v *view) blobID(name string, stamp disk.Stamp, idLength int) string {
	if stamp.Mode&fs.ModeIrregular != 0 {
		return ""
	}
	file, err := v.open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	return hashBlob(file, stamp.Size, idLength)
}

func hashBlob(content io.Reader, size int64, idLength int) string {
	hash := sha1.New()
	if idLength == 2*sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00", size)
	if _, err := io.Copy(hash, content); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// identify returns which of its versions each file holds, as stored or as git's filters would store it. Files
// that hold none are left out.
func identify(ctx context.Context, t Tree, v *view, versions map[string][]entry) (map[string]entry, error) {
	found := map[string]entry{}
	match := func(name, id string) bool {
		stamp, _ := v.stat(name)
		at := slices.IndexFunc(versions[name], func(version entry) bool {
			return version.object == id && (version.mode == modeOf(stamp) || t.style.ignoresModes)
		})
		if at >= 0 {
			found[name] = versions[name][at]
		}
		return at >= 0
	}
	var converted []string
	var quoted strings.Builder
	for name, candidates := range versions {
		stamp, exists := v.stat(name)
		at := slices.IndexFunc(candidates, entry.isFile)
		if !exists || at < 0 {
			continue
		}
		if id := v.blobID(name, stamp, len(candidates[at].object)); id != "" && !match(name, id) && stamp.Mode.IsRegular() {
			converted = append(converted, name)
			quoted.WriteString(`"` + pathEscapes.Replace(name) + "\"\n")
		}
	}
	if len(converted) == 0 {
		return found, nil
	}
	out, err := t.feed(ctx, quoted.String(), "hash-object", "--stdin-paths")
	for i, id := range strings.Fields(out) {
		match(converted[min(i, len(converted)-1)], id)
	}
	return found, err
}

// pathEscapes quote as git unquotes, for a command that has no -z.
var pathEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

// removeFile also removes the directories that it leaves empty, where a file may have to go.
func removeFile(t Tree, name string) error {
	err := disk.RemoveBelow(t.Dir, filepath.Join(t.Dir, name), (*os.Root).RemoveAll)
	if errors.Is(err, fs.ErrPermission) && t.Mode >= Discard {
		disk.MakeRemovable(t.Dir, t.Git)
		err = disk.RemoveBelow(t.Dir, filepath.Join(t.Dir, name), (*os.Root).RemoveAll)
	}
	if disk.IsAbsent(err) {
		return nil
	}
	for dir := path.Dir(name); err == nil && dir != "."; dir = path.Dir(dir) {
		if info, _ := os.Lstat(filepath.Join(t.Dir, dir)); info == nil || !info.IsDir() || os.Remove(filepath.Join(t.Dir, dir)) != nil {
			break
		}
	}
	return err
}
