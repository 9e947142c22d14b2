package execx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx/internal/pipes"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestOneWriterForBothStreams(t *testing.T) {
	var out bytes.Buffer // the race detector reports concurrent calls
	run := func(w io.Writer) string {
		out.Reset()
		cmd := exec.Command("sh", "-c", "for i in $(seq 500); do echo out; echo err >&2; done")
		cmd.Stdout, cmd.Stderr = w, w
		_, err := Run(t.Context(), cmd, Options{})
		require.NoError(t, err)
		return out.String()
	}
	want := strings.Repeat("out\nerr\n", 500)
	require.Equal(t, want, run(&out))
	for _, incomparable := range []io.Writer{writerFunc(out.Write), struct{ io.Writer }{writerFunc(out.Write)}} {
		require.Len(t, run(incomparable), len(want))
	}
}

func TestWritersThatCannotBeComparedStayApart(t *testing.T) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command("sh", "-c", "echo out; echo err >&2")
	cmd.Stdout, cmd.Stderr = writerFunc(stdout.Write), writerFunc(stderr.Write)
	_, err := Run(t.Context(), cmd, Options{})
	require.NoError(t, err)
	require.Equal(t, "out\n", stdout.String())
	require.Equal(t, "err\n", stderr.String())
}

func TestOutputFlowsDuringTheGrace(t *testing.T) {
	s := newStage(t)
	var out bytes.Buffer
	cmd := s.actorCmd("a", "talks")
	cmd.Stdout = &out
	p := s.start(cmd, Options{Grace: long, Drain: long}, "a")
	p.Stop()
	require.False(t, stopped(t, p).Killed)
	require.Equal(t, 20_000, strings.Count(out.String(), "saving the state\n"))
}

func TestASlowReaderOfStdoutPipeLosesNothing(t *testing.T) {
	cmd := exec.Command("echo", "all of it")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	p := newStage(t).start(cmd, Options{Drain: time.Nanosecond})
	<-p.Done()
	require.Nil(t, cmd.ProcessState)
	text, err := io.ReadAll(out)
	require.NoError(t, err)
	require.Equal(t, "all of it\n", string(text))

	_, err = p.Wait()
	require.NoError(t, err)
	require.True(t, cmd.ProcessState.Success())
	require.ErrorIs(t, out.Close(), fs.ErrClosed)
}

func TestASlowWriterLosesNothingThoughADaemonHoldsThePipe(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	var out bytes.Buffer
	entered, release := make(chan struct{}), make(chan struct{})
	cmd := s.sh("setsid ACTOR daemon stays & echo first; ACTOR leader stays; head -c 50000 /dev/zero")
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		if out.Len() == 0 {
			close(entered)
			<-release
		}
		return out.Write(p)
	})
	p := s.start(cmd, Options{Drain: long}, "daemon", "leader")
	<-entered
	s.dismiss("leader")
	<-p.Done()
	time.AfterFunc(pipes.MaxLinger+short, func() { close(release) })
	_, err := p.Wait()
	require.NoError(t, err)
	require.Equal(t, len("first\n")+50000, out.Len())
}

func TestASlowWriterLosesNothingByDefault(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const lines = 100
	got := 0
	cmd := exec.Command("seq", "-f", "%0400g", fmt.Sprint(lines))
	cmd.Stdout = Lines(0, func(string, bool) {
		time.Sleep((pipes.WritePatience + time.Second) / lines)
		got++
	})
	_, err := Run(t.Context(), cmd, Options{})
	require.NoError(t, err)
	require.Equal(t, lines, got)
}

func TestKillEndsTheWaitForAWriter(t *testing.T) {
	t.Parallel()
	release, kill := make(chan struct{}), make(chan struct{})
	defer close(release)
	cmd := exec.Command("dd", "if=/dev/zero", "bs=60000", "count=1")
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		<-release
		return len(p), nil
	})
	p := newStage(t).start(cmd, Options{Kill: kill})
	<-p.Done()
	close(kill)
	_, err := p.Wait()
	require.ErrorIs(t, err, ErrOutputBlocked)
	require.True(t, p.kill.Load(), "the channel went unnoticed")
}

func TestABlockedWriter(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		script string
		drain  time.Duration
		stop   bool
	}{
		"after an exit": {script: "echo a; echo b; echo c >&2", drain: short},
		"after a stop":  {script: "yes", stop: true},
	} {
		t.Run(name, func(t *testing.T) {
			entered, release := make(chan struct{}, 9), make(chan struct{})
			var writes atomic.Int32
			block := func() io.Writer {
				return &struct{ io.Writer }{writerFunc(func(p []byte) (int, error) {
					writes.Add(1)
					entered <- struct{}{}
					<-release
					return len(p), nil
				})}
			}
			cmd := exec.Command("sh", "-c", test.script)
			cmd.Stdout, cmd.Stderr = block(), block()
			p := newStage(t).start(cmd, Options{Drain: test.drain})
			<-entered
			if test.stop {
				p.Stop()
			}
			result, err := p.Wait()
			require.ErrorIs(t, err, ErrOutputBlocked)
			require.Equal(t, 1, strings.Count(err.Error(), "blocked"))
			require.Equal(t, test.stop, errors.Is(err, context.Canceled))
			require.False(t, result.Survivors)

			close(release)
			time.Sleep(short) // for a Write that must not follow
			require.LessOrEqual(t, writes.Load(), int32(map[bool]int{true: 1, false: 2}[test.stop]))
		})
	}
}

func TestNoOutputIsNeverBlocked(t *testing.T) {
	for range 20 {
		cmd := exec.Command("true")
		cmd.Stdout, cmd.Stderr = writerFunc(io.Discard.Write), writerFunc(os.Stderr.Write)
		_, err := Run(t.Context(), cmd, Options{Drain: time.Nanosecond})
		require.NoError(t, err)
	}
}

func TestAFailingWriter(t *testing.T) {
	full := errors.New("disk full")
	failing := writerFunc(func([]byte) (int, error) { return 0, full })

	cmd := exec.Command("head", "-c", "1000000", "/dev/zero")
	cmd.Stdout = failing
	result, err := Run(t.Context(), cmd, Options{})
	require.ErrorIs(t, err, full)
	require.Equal(t, Result{}, outcome(result), "the command finishes its work")

	cmd = exec.Command("cat", "/dev/zero")
	cmd.Stdout = failing
	result, err = Run(t.Context(), cmd, Options{})
	require.ErrorIs(t, err, full)
	require.True(t, result.Canceled, "an endless one is stopped")
}

func TestStdin(t *testing.T) {
	run := func(stdin io.Reader, program string) (string, error) {
		var out bytes.Buffer
		cmd := exec.Command(program)
		cmd.Stdin, cmd.Stdout = stdin, &out
		_, err := Run(t.Context(), cmd, Options{})
		return out.String(), err
	}
	out, err := run(nil, "cat")
	require.NoError(t, err)
	require.Empty(t, out)

	large := strings.Repeat("0123456789", 100_000)
	out, err = run(strings.NewReader(large), "cat")
	require.NoError(t, err)
	require.True(t, out == large)

	_, err = run(strings.NewReader(large), "true")
	require.NoError(t, err, "unread input is no error")

	blocked, unblock := io.Pipe()
	defer unblock.Close()
	_, err = run(blocked, "true")
	require.NoError(t, err)

	_, err = run(iotest.ErrReader(io.ErrUnexpectedEOF), "cat")
	require.ErrorIs(t, err, io.ErrUnexpectedEOF, "input that was cut short must not pass for whole")
}
