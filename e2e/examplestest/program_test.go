package examplestest

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// A program is a started recipe whose stdout and stderr a test follows.
type program struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
	seen  strings.Builder
}

func startProgram(t *testing.T, cmd *exec.Cmd) *program {
	t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(testkit.Patience)))
	cmd.Stdout, cmd.Stderr = writer, writer
	require.NoError(t, cmd.Start())
	p := &program{t: t, cmd: cmd, lines: bufio.NewScanner(reader)}
	t.Cleanup(func() {
		p.killTree()
		_ = reader.Close()
	})
	return p
}

// await reads up to the next line that contains text, and returns that line.
func (p *program) await(text string) string {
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

func (p *program) signal(sig os.Signal) { require.NoError(p.t, p.cmd.Process.Signal(sig)) }

// exits checks the exit code and returns all the output.
func (p *program) exits(code int) string {
	p.t.Helper()
	for p.lines.Scan() {
		p.seen.WriteString(p.lines.Text() + "\n")
	}
	require.NoError(p.t, p.lines.Err(), p.seen.String())
	_ = p.cmd.Wait()
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), p.seen.String())
	return p.seen.String()
}

func (p *program) killTree() {
	if p.cmd.ProcessState == nil {
		testkit.KillTree(p.cmd.Process.Pid)
		_ = p.cmd.Wait()
	}
}
