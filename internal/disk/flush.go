package disk

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
)

const (
	// manyFiles is where flushing the whole volume, with everyone else's writes,
	// becomes the smaller risk: each fsync can cost a trip to the disk.
	manyFiles = 2000

	// Flushes that wait together share one commit of the file system's journal.
	flushers = 12
)

// Flush returns once the files and directories are on disk. They are all on
// one volume. It passes over links and special files, and what has gone.
func Flush(ctx context.Context, paths []string) error {
	if runtime.GOOS == "windows" { // it flushes only a handle that was opened for writing
		return nil
	}
	if len(paths) > manyFiles {
		if err := flushVolumes(paths[0], paths[len(paths)-1]); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	for _, step := range []func(*os.File) error{startWriting, (*os.File).Sync} {
		if err := inParallel(ctx, flushers, len(paths), func(i int) error { return withFile(paths[i], step) }); err != nil {
			return err
		}
	}
	return nil
}

// inParallel calls do for 0 to count-1, so that their waits for a disk or a server overlap. Each
// worker stops at its first error.
func inParallel(ctx context.Context, workers, count int, do func(i int) error) error {
	failures := make([]error, workers)
	var group sync.WaitGroup
	for worker := range min(workers, count) {
		group.Go(func() {
			for i := worker; i < count && failures[worker] == nil; i += workers {
				failures[worker] = errors.Join(ctx.Err(), do(i))
			}
		})
	}
	group.Wait()
	return cmp.Or(failures...)
}

// FlushTree is [Flush] for dir, all that lies below it, and its parent.
func FlushTree(ctx context.Context, dir string) error {
	paths := []string{filepath.Dir(dir)}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	if err != nil {
		return err
	}
	return Flush(ctx, paths)
}

func withFile(path string, use func(*os.File) error) error {
	info, err := os.Lstat(path)
	if err == nil && (info.Mode().IsRegular() || info.IsDir()) {
		var file *os.File
		if file, err = os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			err = errors.Join(use(file), file.Close())
		} else if errors.Is(err, fs.ErrPermission) && info.Mode()&0o004 == 0 {
			return nil // closed to us on purpose, so not of our writing
		}
	}
	// Some network and FUSE file systems cannot flush a directory.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
