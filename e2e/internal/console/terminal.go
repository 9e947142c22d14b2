package console

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/testkit"
)

// OnTerminal starts cmd in the foreground of a new terminal, and returns
// the keyboard.
func OnTerminal(t *testing.T, cmd *exec.Cmd) (*Program, *os.File) {
	t.Helper()
	keyboard, terminal, err := cmdutil.OpenPTY()
	require.NoError(t, err)
	defer terminal.Close()
	require.NoError(t, keyboard.SetReadDeadline(time.Now().Add(testkit.Patience)))

	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, cmd.Start())
	p := &Program{t: t, Cmd: cmd, lines: bufio.NewScanner(screen{keyboard})}
	t.Cleanup(func() {
		p.KillTree()
		_ = keyboard.Close()
	})
	return p, keyboard
}

// A screen ends like a pipe when the last program has closed the terminal.
type screen struct{ file *os.File }

func (s screen) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	if errors.Is(err, unix.EIO) {
		err = io.EOF
	}
	return n, err
}
