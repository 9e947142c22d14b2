package lockfile

import (
	"errors"
	"io/fs"
	"os"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || disk.Parent(dir) == dir {
		return err
	}
	if err := makeDirs(disk.Parent(dir)); err != nil {
		return err
	}
	err := disk.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if created, err := os.OpenFile(dir, openFlags|noFollow, 0); err == nil {
		shareLikeParent(created)
		_ = created.Close() // nothing was written
	}
	return nil
}

// createLockFile makes path exist even on a full volume, if a side file can
// make room: whoever is to clean up there needs locks first.
func createLockFile(path string) error {
	err := createEmpty(path)
	for isFull(err) && sidefile.RemoveIdle(disk.Parent(path)) {
		err = createEmpty(path)
	}
	return err
}

// createEmpty makes path exist.
func createEmpty(path string) error {
	created, err := disk.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	shareLikeParent(created)
	return created.Close()
}
