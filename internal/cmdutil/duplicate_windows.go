package cmdutil

import (
	"os"

	"golang.org/x/sys/windows"
)

// Duplicate returns a second descriptor of file, which no child inherits.
func Duplicate(file *os.File) (*os.File, error) {
	self := windows.CurrentProcess()
	var handle windows.Handle
	err := windows.DuplicateHandle(self, windows.Handle(file.Fd()), self, &handle, 0, false,
		windows.DUPLICATE_SAME_ACCESS)
	if err != nil {
		return nil, os.NewSyscallError("DuplicateHandle", err)
	}
	return os.NewFile(uintptr(handle), file.Name()), nil
}
