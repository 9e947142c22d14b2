package lockfile

import (
	"context"
	"errors"
	"io/fs"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// Remove deletes the lock file at path and its side file, if nobody holds the
// lock or waits for it. Otherwise the error matches [ErrLocked]; it never waits.
// A missing file is no error. See [Lock.Remove] for why it is safe.
func Remove(ctx context.Context, path string) error {
	req := newRequest(ctx, path, Options{NoWait: true, Purpose: "removing the lock file"})
	req.neverCreate = true
	lock, err := req.run(req.lockFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return lock.Remove()
}

// Remove deletes the lock file and its side file, and releases the lock, also
// if it fails. Of a symbolic link it deletes the target.
//
// It never makes two holders among the users of this package: who was waiting
// finds that the file is gone, and locks a new one. flock(1) and gofrs/flock do
// not look, so do not remove a file that they use. It refuses a lock that others
// may have too, a shared or inherited one, and a file with a second hard link.
func (l *Lock) Remove() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fds == nil {
		return annotate(l.file.path, l.check())
	}
	if err := l.removeSideFile(); err != nil {
		return annotate(l.file.path, errors.Join(err, l.release()))
	}
	return annotate(l.file.path, unlink(l.file, l.release))
}

// removeSideFile makes the checks for Remove. The side file goes first, since
// once the lock file is gone it may be a new holder's.
func (l *Lock) removeSideFile() error {
	switch err := l.check(); {
	case err != nil:
		return err
	case l.fds.shared || l.fds.inherit:
		return errors.New("others may hold it too; to remove it, take it without Shared and Inherit")
	case hasOtherNames(l.fds.locked):
		return errors.New("it has another hard link, whose users would no longer exclude those of this name")
	case l.fds.side == nil:
		return nil // there is none, or it could not be read, or it is not ours
	}
	return disk.Unlink(sidefile.Path(l.file.resolved))
}
