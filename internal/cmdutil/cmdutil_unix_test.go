//go:build unix

package cmdutil

import (
	"bytes"
	"io"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

const bothStreams = "echo 1; echo 2 >&2; echo 3"

func TestTapKeepsStreamsApart(t *testing.T) {
	var own, out, errs bytes.Buffer
	cmd := exec.Command("sh", "-c", bothStreams)
	cmd.Stdout = &own
	untap, err := Tap(cmd, &out, &errs)
	require.NoError(t, err)
	require.NoError(t, cmd.Run())
	untap()

	require.Equal(t, []string{"1\n3\n", "1\n3\n", "2\n"}, []string{own.String(), out.String(), errs.String()})
	require.Same(t, &own, cmd.Stdout)
}

func TestTapKeepsOneWriterInOrder(t *testing.T) {
	var own, out, errs bytes.Buffer
	cmd := exec.Command("sh", "-c", bothStreams)
	cmd.Stdout, cmd.Stderr = &own, &own
	untap, err := Tap(cmd, &out, &errs)
	require.NoError(t, err)
	defer untap()
	require.NoError(t, cmd.Run())

	require.Equal(t, []string{"1\n2\n3\n", "", "1\n2\n3\n"}, []string{own.String(), out.String(), errs.String()})
}

func TestTapFeedsAStdoutPipe(t *testing.T) {
	var out bytes.Buffer
	cmd := exec.Command("sh", "-c", bothStreams)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	untap, err := Tap(cmd, &out, nil)
	require.NoError(t, err)
	defer untap()
	require.NoError(t, cmd.Start())

	read := make([]byte, 4)
	_, err = io.ReadFull(pipe, read)
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	require.Equal(t, "1\n3\n", string(read))
	require.Equal(t, "1\n3\n", out.String())
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestSameWriter(t *testing.T) {
	var a, b bytes.Buffer
	require.True(t, SameWriter(&a, &a))
	require.False(t, SameWriter(&a, &b))
	require.False(t, SameWriter(writerFunc(a.Write), writerFunc(b.Write)))
	require.False(t, SameWriter(&a, writerFunc(a.Write)))
	require.False(t, SameWriter(nil, nil))
}

func TestSerialize(t *testing.T) {
	var out bytes.Buffer
	first, second := Serialize(writerFunc(out.Write), writerFunc(out.Write))
	require.Same(t, first.(*lockedWriter).mu, second.(*lockedWriter).mu)
	first, _ = Serialize(&out, new(bytes.Buffer))
	require.Same(t, &out, first)
}

func TestEnv(t *testing.T) {
	env := []string{"A=1", "AB=2", "A=3", "odd"}
	require.Equal(t, "3", Getenv(env, "A"))
	require.Empty(t, Getenv(env, "odd"))
	require.Equal(t, []string{"AB=2", "odd", "A=4"}, Setenv(env, "A", "4"))
	require.Equal(t, []string{"A=1", "AB=2", "A=3", "odd"}, env)
	require.NotNil(t, Unsetenv([]string{"A=1"}, "A"))
}
