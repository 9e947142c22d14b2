package examplestest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// blockingRoot returns an initialised root whose apply waits at the gate, and a
// function that tells whether the resource is in the state.
func blockingRoot(t *testing.T, rig *tfrig.Rig) (dir string, gate *testkit.Gate, saved func() bool) {
	dir, gate = t.TempDir(), testkit.TempGate(t)
	require.NoError(t, tfrig.WriteRoot(dir, tfrig.Requires(tinyProvider), tfrig.Blocking(tinyProvider, filepath.Join(dir, "object"), gate.Script())))
	console.Start(t, rig.Command(dir, "init")).Exits(0)
	return dir, gate, func() bool {
		state, _ := os.ReadFile(filepath.Join(dir, "terraform.tfstate"))
		return strings.Contains(string(state), `"blocking"`)
	}
}

func TestSafeTerraformOnATerminal(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	dir, gate, saved := blockingRoot(t, rig)
	initialise, _ := console.OnTerminal(t, rig.Command(dir, "init"))
	initialise.Exits(0)

	apply, keyboard := console.OnTerminal(t, rig.Command(dir, "apply"))
	apply.Await("Only 'yes' will be accepted")
	fmt.Fprint(keyboard, "yes\n")
	require.NoError(t, gate.Await(t.Context()))
	const controlC = "\x03"
	fmt.Fprint(keyboard, controlC)
	apply.Await("Interrupt received")
	fmt.Fprint(keyboard, controlC)
	gate.Open()
	require.NotContains(t, apply.Ends(), "Two interrupts received")
	require.True(t, saved())
}

func TestSafeTerraformUnderNohup(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	dir, gate, _ := blockingRoot(t, rig)
	cmd := exec.Command("nohup", rig.Tool, "apply", "-auto-approve")
	cmd.Dir, cmd.Env = dir, rig.Env
	apply := console.Start(t, cmd)
	require.NoError(t, gate.Await(t.Context()))
	apply.Signal(syscall.SIGHUP)
	gate.Open()
	require.NotContains(t, apply.Exits(0), "Interrupt received")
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
	console.Follow(t, output).Await("Creating...")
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
