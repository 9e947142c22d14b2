package receipt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/internal/filestamp"
)

// files are those of one installed package, without git's own. A local module
// has none.
type files struct {
	Names   []string `json:"names"`
	Stamp   string   `json:"stamp"`   // of their metadata, which any write or copy changes
	Content string   `json:"content"` // of their bytes
}

// describe also returns every path that has to be on the disk.
func describe(ctx context.Context, dir string, git Git) (f files, paths []string, err error) {
	var checkouts []string
	if f.Names, paths, checkouts, err = list(dir); err != nil || len(f.Names) == 0 && len(checkouts) == 0 {
		return f, paths, err
	}
	for _, checkout := range checkouts {
		if err := git.checkWritten(ctx, checkout); err != nil {
			return f, nil, err
		}
	}
	if f.Stamp, err = f.digest(dir, writeStamp); err == nil {
		f.Content, err = f.hash(ctx, dir)
	}
	return f, paths, err
}

// list does not follow dir if it is a link, as to a module at an absolute path.
func list(dir string) (names, paths, checkouts []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == dir && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.Name() == ".git":
			if checkouts = append(checkouts, filepath.Dir(path)); entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case !entry.IsDir():
			names = append(names, filepath.ToSlash(path[len(dir):]))
		}
		paths = append(paths, path)
		return nil
	})
	return names, paths, checkouts, err
}

func (f files) untouched(dir string) bool {
	stamp, err := f.digest(dir, writeStamp)
	return len(f.Names) > 0 && err == nil && stamp == f.Stamp
}

// check reports whether the files are as they were, and returns their new stamp.
// Further files are a plan's, such as an archive that its apply will need. But if
// the directory was written anew after an init began, they may be another version's.
func (f files) check(ctx context.Context, dir string, interrupted bool) (_ files, intact bool, err error) {
	if len(f.Names) == 0 || f.untouched(dir) {
		return f, true, nil
	}
	var content string
	if f.Stamp, err = f.digest(dir, writeStamp); err == nil {
		content, err = f.hash(ctx, dir)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return f, false, nil
	} else if err != nil || content != f.Content {
		return f, false, err
	}
	names, _, _, err := list(dir)
	added := slices.DeleteFunc(names, func(name string) bool { return slices.Contains(f.Names, name) })
	return f, len(added) == 0 || !interrupted && !slices.ContainsFunc(added, isConfiguration), err
}

func isConfiguration(name string) bool {
	extension := filepath.Ext(strings.TrimSuffix(name, ".json"))
	return extension == ".tf" || extension == ".tofu"
}

func (f files) digest(dir string, write func(w io.Writer, path string) error) (string, error) {
	sum := sha256.New()
	for _, name := range f.Names {
		if err := write(sum, dir+filepath.FromSlash(name)); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func writeStamp(w io.Writer, path string) error {
	stamp, err := filestamp.Of(path)
	if err == nil {
		_, err = fmt.Fprintln(w, stamp.Inode, stamp.Size, stamp.Modified.UnixNano(), stamp.Changed.UnixNano())
	}
	return err
}

func (f files) hash(ctx context.Context, dir string) (string, error) {
	return f.digest(dir, func(w io.Writer, path string) error {
		info, err := os.Lstat(path)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		fmt.Fprintln(w, info.Mode().Type(), info.Size())
		if !info.Mode().IsRegular() {
			target, _ := os.Readlink(path) // without it, the hash differs
			_, err = fmt.Fprintln(w, target)
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	})
}
