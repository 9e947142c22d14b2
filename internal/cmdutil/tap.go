package cmdutil

import (
	"fmt"
	"io"
	"os"
	"os/exec"
)

// Tap makes stdout and stderr see cmd's output too. Either may be nil, which
// leaves that stream alone. They are called from different goroutines, so one
// observer for both must lock. If cmd has one writer for both streams, they stay
// one stream, in order, and only one observer sees it: stderr, unless nil.
//
// Call untap once the command has ended, or has failed to start.
func Tap(cmd *exec.Cmd, stdout, stderr io.Writer) (untap func(), err error) {
	savedOut, savedErr := cmd.Stdout, cmd.Stderr
	var copies []*os.File
	untap = func() {
		cmd.Stdout, cmd.Stderr = savedOut, savedErr
		for _, file := range copies {
			_ = file.Close() // a second descriptor: nothing is buffered in it
		}
	}
	tee := func(target *io.Writer, observer io.Writer) error {
		if observer == nil {
			return nil
		}
		if *target == nil {
			*target = observer
			return nil
		}
		// Start closes the write end of a StdoutPipe, which the tee still needs.
		if file, ok := (*target).(*os.File); ok {
			duplicated, err := Duplicate(file)
			if err != nil {
				return fmt.Errorf("using the command's output file: %w", err)
			}
			copies = append(copies, duplicated)
			*target = duplicated
		}
		*target = io.MultiWriter(observer, *target)
		return nil
	}

	cmd.Stdout, cmd.Stderr = Serialize(savedOut, savedErr)
	if SameWriter(savedOut, savedErr) {
		if stderr == nil {
			stderr = stdout
		}
		err = tee(&cmd.Stderr, stderr)
		cmd.Stdout = cmd.Stderr
	} else if err = tee(&cmd.Stdout, stdout); err == nil {
		err = tee(&cmd.Stderr, stderr)
	}
	if err != nil {
		untap()
		return nil, err
	}
	return untap, nil
}
