package execx

import (
	"os"
	"os/exec"
	"reflect"
	"slices"
	"sync"

	"github.com/procsafe/procsafe/execx/internal/pipes"
)

// restoreFields gives the caller back what a start has replaced.
func restoreFields(cmd *exec.Cmd, from exec.Cmd) {
	cmd.Env, cmd.SysProcAttr = from.Env, from.SysProcAttr
	cmd.Stdin, cmd.Stdout, cmd.Stderr = from.Stdin, from.Stdout, from.Stderr
}

// divertCancel makes the context of exec.CommandContext call stop.
func divertCancel(cmd *exec.Cmd, stop func()) {
	fromContext := hasContext(cmd)
	cmd.Cancel, cmd.WaitDelay = nil, 0
	if fromContext {
		cmd.Cancel = func() error {
			stop()
			return nil
		}
	}
}

// osPipes returns the standard streams of cmd that come from os.Pipe, as
// those of Cmd.StdoutPipe do.
func osPipes(cmd *exec.Cmd) []*os.File {
	stdin, _ := cmd.Stdin.(*os.File)
	stdout, _ := cmd.Stdout.(*os.File)
	stderr, _ := cmd.Stderr.(*os.File)
	return slices.DeleteFunc([]*os.File{stdin, stdout, stderr}, func(f *os.File) bool { return !pipes.IsOSPipe(f) })
}

// lostPipes reports whether a failed Start has closed a pipe of cmd.
func lostPipes(cmd *exec.Cmd) bool {
	return slices.ContainsFunc(osPipes(cmd), func(f *os.File) bool {
		_, err := f.Stat()
		return err != nil
	})
}

// releaseStarted does the rest of Cmd.Wait for a process that was waited for
// already: it closes the pipes and ends the goroutine that watches the context.
// The real Process stays out of it, since its pid may be another child's by now.
func releaseStarted(cmd *exec.Cmd) {
	finished := *cmd
	finished.Process = releasedProcess()
	_ = finished.Wait()
}

// releasedProcess returns a Process whose Wait fails without a system call.
var releasedProcess = sync.OnceValue(func() *os.Process {
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return nil
	}
	_ = self.Release()
	return self
})

// hasContext reports whether cmd comes from exec.CommandContext. Start refuses a
// Cancel on any other Cmd, and no method tells them apart, so this looks at a
// private field. TestHasContext fails if a release of Go renames it.
func hasContext(cmd *exec.Cmd) bool {
	if field := reflect.ValueOf(cmd).Elem().FieldByName("ctx"); field.Kind() == reflect.Interface {
		return !field.IsNil()
	}
	return cmd.Cancel != nil // right unless the caller has changed Cancel
}
