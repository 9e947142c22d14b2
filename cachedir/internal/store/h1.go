package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// ErrNotAPackage means that a directory holds what no provider's zip unpacks to.
var ErrNotAPackage = errors.New("holds a special file, or a name with a line break")

// A Digest identifies the names and the content of a package's files.
type Digest [sha256.Size]byte

// H1 returns the digest as a lock file spells it.
func (d Digest) H1() string { return "h1:" + base64.StdEncoding.EncodeToString(d[:]) }

// HashDir returns the SHA-256 of what sha256sum prints for the files in dir,
// sorted by path.
func HashDir(ctx context.Context, dir string) (Digest, error) {
	files := os.DirFS(dir)
	var names []string
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
			return err
		case !entry.Type().IsRegular() || strings.Contains(name, "\n"):
			return ErrNotAPackage
		}
		names = append(names, name)
		return nil
	})
	if err != nil {
		return Digest{}, err
	}
	slices.Sort(names)
	listing, buffer := sha256.New(), make([]byte, 256<<10)
	for _, name := range names {
		sum, err := hashFile(ctx, files, name, buffer)
		if err != nil {
			return Digest{}, err
		}
		_, _ = fmt.Fprintf(listing, "%x  %s\n", sum, name) // a hash takes every write
	}
	return Digest(listing.Sum(nil)), nil
}

func hashFile(ctx context.Context, files fs.FS, name string, buffer []byte) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	for ctx.Err() == nil {
		n, err := file.Read(buffer)
		hash.Write(buffer[:n])
		if errors.Is(err, io.EOF) {
			return hash.Sum(nil), nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}
