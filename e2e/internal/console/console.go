// Package console runs programs for tests, and follows their output through a pipe or
// on a terminal.
package console

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// A Program is a started command whose stdout and stderr a test follows.
type Program struct {
	t     *testing.T
	Cmd   *exec.Cmd
	lines *bufio.Scanner
	seen  strings.Builder
}

// Start starts cmd, and ends it with the test.
func Start(t *testing.T, cmd *exec.Cmd) *Program {
	t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(testkit.Patience)))
	cmd.Stdout, cmd.Stderr = writer, writer
	require.NoError(t, cmd.Start())
	p := &Program{t: t, Cmd: cmd, lines: bufio.NewScanner(reader)}
	t.Cleanup(func() {
		p.KillTree()
		_ = reader.Close()
	})
	return p
}

// Await reads up to the next line that contains text, and returns that line.
func (p *Program) Await(text string) string {
	p.t.Helper()
	for p.lines.Scan() {
		p.seen.WriteString(p.lines.Text() + "\n")
		if strings.Contains(p.lines.Text(), text) {
			return p.lines.Text()
		}
	}
	require.FailNow(p.t, "no line contains "+text, p.seen.String())
	return ""
}

// Signal signals the program alone.
func (p *Program) Signal(sig os.Signal) { require.NoError(p.t, p.Cmd.Process.Signal(sig)) }

// Exits checks the exit code and returns all the output.
func (p *Program) Exits(code int) string {
	p.t.Helper()
	output := p.Ends()
	require.Equal(p.t, code, p.Cmd.ProcessState.ExitCode(), output)
	return output
}

// Ends returns all the output. An apply that is interrupted at its last resource
// exits 0 or 1.
func (p *Program) Ends() string {
	p.t.Helper()
	for p.lines.Scan() {
		p.seen.WriteString(p.lines.Text() + "\n")
	}
	require.NoError(p.t, p.lines.Err(), p.seen.String())
	_ = p.Cmd.Wait()
	return p.seen.String()
}

// KillTree kills the program and its descendants at once.
func (p *Program) KillTree() {
	if p.Cmd.ProcessState == nil {
		testkit.KillTree(p.Cmd.Process.Pid)
		_ = p.Cmd.Wait()
	}
}

// Follow reads the output of a command that the caller has started.
func Follow(t *testing.T, output io.Reader) *Program {
	return &Program{t: t, lines: bufio.NewScanner(output)}
}
