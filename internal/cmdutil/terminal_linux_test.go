package cmdutil

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestTapKeepsATerminalAndItsSize(t *testing.T) {
	master, tty, err := OpenPTY()
	require.NoError(t, err)
	defer master.Close()
	require.NoError(t, Control(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 123})
	}))
	shown := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(master) // ends with EIO
		shown <- all
	}()

	cmd := exec.Command("sh", "-c", "stty size <&1; yes | head -n 100000; echo end >&2")
	cmd.Stdout, cmd.Stderr = tty, tty
	var outer, inner bytes.Buffer
	untapOuter, err := Tap(cmd, io.Discard, &outer)
	require.NoError(t, err)
	untapInner, err := Tap(cmd, io.Discard, &inner)
	require.NoError(t, err)
	daemons, err := Duplicate(cmd.Stdout.(*os.File))
	require.NoError(t, err)
	defer daemons.Close()
	require.NoError(t, cmd.Run())
	untapInner()
	untapOuter()
	require.NoError(t, tty.Close())

	want := "30 123\n" + strings.Repeat("y\n", 100000) + "end\n"
	require.True(t, want == inner.String() && want == outer.String(), "the observers saw %d and %d bytes", inner.Len(), outer.Len())
	require.True(t, strings.ReplaceAll(want, "\n", "\r\n") == string(<-shown), "the terminal got other bytes")
}
