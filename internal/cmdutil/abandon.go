package cmdutil

import (
	"errors"
	"os"
	"os/exec"
)

// Abandon closes the pipes of a Cmd that will not be started, as a failed
// Cmd.Start does, so that the reader of a StdoutPipe sees the end. It does
// nothing to a nil Cmd or to one that was started.
func Abandon(cmd *exec.Cmd) {
	if cmd == nil || cmd.Process != nil {
		return
	}
	doomed := *cmd
	doomed.Err = errors.ErrUnsupported
	_ = doomed.Start() // fails with Err, and closes the pipes
}

// CloseAll closes files that hold no unwritten data, such as the ends of pipes.
func CloseAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
