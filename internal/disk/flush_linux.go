package disk

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// startWriting has the blocks of all files placed before the first fsync waits.
func startWriting(file *os.File) error {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // the fsync reports any error
	return nil
}

func flushVolumes(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			path = filepath.Dir(path)
		}
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		err = unix.Syncfs(int(dir.Fd()))
		if _ = dir.Close(); err != nil {
			return os.NewSyscallError("syncfs", err)
		}
	}
	return nil
}
