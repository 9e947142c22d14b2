package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Alias makes the new file to with the content of from, which nobody is meant to write again. It
// takes no room if it can: it tries a reflink, then a hard link, and else copies.
//
// A hard link has the owner, group and mode of from. It is made only if those are what a new file
// would get, or else another user could change the file, or this one's umask would not hold.
func Alias(from, to string, perm fs.FileMode) (err error) {
	in, out, err := openForCopy(from, to, perm)
	if err != nil {
		return err
	}
	defer in.Close()
	if reflink(in, out) == nil {
		return out.Close()
	}
	if temp := TempPath(Parent(to)); haveSameAccess(in, out) && os.Link(from, temp) == nil {
		return errors.Join(out.Close(), os.Rename(temp, to))
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// openForCopy makes to only once from has opened, and never writes over a file.
func openForCopy(from, to string, perm fs.FileMode) (in, out *os.File, err error) {
	if in, err = os.Open(from); err != nil {
		return nil, nil, err
	}
	if out, err = OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm); err != nil {
		_ = in.Close() // nothing was read
		return nil, nil, err
	}
	return in, out, nil
}

func haveSameAccess(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && infoA.Mode() == infoB.Mode() && haveSameOwners(infoA, infoB)
}

// CopyFile makes the new file to. It shares the blocks on a file system that can, such as XFS.
func CopyFile(from, to string, perm fs.FileMode) error {
	in, out, err := openForCopy(from, to, perm)
	if err != nil {
		return err
	}
	defer in.Close()
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// CopyTree makes at to what is at and below from. It copies symbolic links as they are, and leaves
// each directory and file to add.
func CopyTree(from, to string, add func(source, target string, info fs.FileInfo) error) error {
	return filepath.Walk(from, func(source string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		target := to + source[len(from):]
		if info.Mode()&fs.ModeSymlink == 0 {
			return add(source, target, info)
		}
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	})
}
