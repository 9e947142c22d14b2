package execx

import (
	"errors"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// This file holds all that depends on how os/exec treats a Cmd.

func restoreFields(cmd *exec.Cmd, from exec.Cmd) {
	cmd.Env, cmd.SysProcAttr = from.Env, from.SysProcAttr
	cmd.Stdin, cmd.Stdout, cmd.Stderr = from.Stdin, from.Stdout, from.Stderr
}

// divertCancel makes the context of exec.CommandContext call stop.
func divertCancel(cmd *exec.Cmd, stop func()) {
	// Start refuses a Cancel on a Cmd without a context, and no method tells
	// whether it has one. Cancel does, unless the caller has changed it.
	hasContext := cmd.Cancel != nil
	if field := reflect.ValueOf(cmd).Elem().FieldByName("ctx"); field.Kind() == reflect.Interface {
		hasContext = !field.IsNil()
	}
	cmd.Cancel, cmd.WaitDelay = nil, 0
	if hasContext {
		cmd.Cancel = func() error {
			stop()
			return nil
		}
	}
}

// osPipes returns the standard streams that come from os.Pipe, as those of
// Cmd.StdoutPipe do.
func osPipes(cmd *exec.Cmd) []*os.File {
	var pipes []*os.File
	stdin, _ := cmd.Stdin.(*os.File)
	stdout, _ := cmd.Stdout.(*os.File)
	stderr, _ := cmd.Stderr.(*os.File)
	for _, f := range []*os.File{stdin, stdout, stderr} {
		if isOSPipe(f) {
			pipes = append(pipes, f)
		}
	}
	return pipes
}

func isOSPipe(f *os.File) bool { return f != nil && strings.HasPrefix(f.Name(), "|") }

// lostPipes reports whether a failed Start has closed a pipe of cmd.
func lostPipes(cmd *exec.Cmd) bool {
	return slices.ContainsFunc(osPipes(cmd), func(f *os.File) bool {
		_, err := f.Stat()
		return err != nil
	})
}

// releaseUnstarted closes the pipes of a Cmd that will not run, as a failed
// Start does, so that their readers see the end.
func releaseUnstarted(cmd *exec.Cmd) {
	doomed := *cmd
	doomed.Err = errors.ErrUnsupported
	_ = doomed.Start()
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
