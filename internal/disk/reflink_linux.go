package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

func reflink(from, to *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }
