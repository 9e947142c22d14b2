//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"streaming": run}) }

func TestAPromptIsAnswered(t *testing.T) {
	job, err := StartJob(t.Context(), exec.Command("sh", "-c", `echo 'Apply?'; read -r answer; echo "got $answer" >&2; printf done`))
	require.NoError(t, err)
	require.Equal(t, "Apply?", <-job.Lines)
	fmt.Fprintln(job.Stdin, "yes")
	var rest []string
	for line := range job.Lines {
		rest = append(rest, line)
	}
	require.Equal(t, []string{"got yes", "done"}, rest)
	_, err = job.Wait()
	require.NoError(t, err)
}

func TestCancelThenForce(t *testing.T) {
	script := "trap 'echo saving' INT; echo working; for i in $(seq 2000); do sleep 0.05; done"
	cmd := testkit.Helper("streaming", "sh", "-c", script)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(out)
	next := func() string {
		require.True(t, lines.Scan())
		return lines.Text()
	}

	require.Equal(t, "working", next())
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Equal(t, "saving", next())
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Equal(t, "execx: stopped: context canceled; signal: killed", next())
	require.EqualError(t, cmd.Wait(), "exit status 1")
}
