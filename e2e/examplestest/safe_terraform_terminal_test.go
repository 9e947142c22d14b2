package examplestest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// startOnTerminal starts cmd in the foreground of a new terminal, and returns
// the keyboard.
func startOnTerminal(t *testing.T, cmd *exec.Cmd) (*program, *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	keyboard := os.NewFile(uintptr(fd), "terminal")
	require.NoError(t, keyboard.SetReadDeadline(time.Now().Add(testkit.Patience)))
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()

	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, cmd.Start())
	p := &program{t: t, cmd: cmd, lines: bufio.NewScanner(screen{keyboard})}
	t.Cleanup(func() {
		p.killTree()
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

// blockingRoot returns an initialised root whose apply waits at the gate, and a
// function that tells whether the resource is in the state.
func blockingRoot(t *testing.T, rig *tfrig.Rig) (dir string, gate *testkit.Gate, saved func() bool) {
	dir, gate = t.TempDir(), testkit.TempGate(t)
	require.NoError(t, tfrig.WriteRoot(dir, tfrig.Requires(tinyProvider), tfrig.Blocking(tinyProvider, filepath.Join(dir, "object"), gate.Script())))
	startProgram(t, rig.Command(dir, "init")).exits(0)
	return dir, gate, func() bool {
		state, _ := os.ReadFile(filepath.Join(dir, "terraform.tfstate"))
		return strings.Contains(string(state), `"blocking"`)
	}
}

func TestSafeTerraformOnATerminal(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	dir, gate, saved := blockingRoot(t, rig)
	initialise, _ := startOnTerminal(t, rig.Command(dir, "init"))
	initialise.exits(0)

	apply, keyboard := startOnTerminal(t, rig.Command(dir, "apply"))
	apply.await("Only 'yes' will be accepted")
	fmt.Fprint(keyboard, "yes\n")
	require.NoError(t, gate.Await(t.Context()))
	const controlC = "\x03"
	fmt.Fprint(keyboard, controlC)
	apply.await("Interrupt received")
	fmt.Fprint(keyboard, controlC)
	gate.Open()
	require.NotContains(t, apply.exits(1), "Two interrupts received")
	require.True(t, saved())
}

func TestSafeTerraformUnderNohup(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	dir, gate, _ := blockingRoot(t, rig)
	cmd := exec.Command("nohup", rig.Tool, "apply", "-auto-approve")
	cmd.Dir, cmd.Env = dir, rig.Env
	apply := startProgram(t, cmd)
	require.NoError(t, gate.Await(t.Context()))
	apply.signal(syscall.SIGHUP)
	gate.Open()
	require.NotContains(t, apply.exits(0), "Interrupt received")
}

// terraform-exec has the kernel send SIGKILL when the runner dies, which also
// takes the reader of the output away.
func TestSafeTerraformWhenItsRunnerDies(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	dir, gate, saved := blockingRoot(t, rig)
	cmd := rig.Command(dir, "apply", "-auto-approve")
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	(&program{t: t, lines: bufio.NewScanner(output)}).await("Creating...")
	require.NoError(t, gate.Await(t.Context()))
	require.NoError(t, cmd.Process.Kill())
	_ = cmd.Wait() // closes the pipe

	time.Sleep(time.Second) // nothing is left to show that the interrupt has come
	gate.Open()
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(dir, ".terraform.tfstate.lock.info"))
		return saved() && err != nil
	}, testkit.Patience, 10*time.Millisecond)
}
