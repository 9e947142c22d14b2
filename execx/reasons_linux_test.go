package execx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestKillSkipsTheSignal(t *testing.T) {
	for name, kill := range map[string]func(*Process, chan struct{}){
		"method": func(p *Process, _ chan struct{}) { p.Kill() },
		"option": func(_ *Process, c chan struct{}) { close(c) },
	} {
		for _, inGrace := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " in grace ", inGrace), func(t *testing.T) {
				s, c := newStage(t), make(chan struct{})
				p := s.start(s.actorCmd("a", "stays"), Options{Grace: NoEscalation, Kill: c}, "a")
				if inGrace {
					p.Stop()
					s.hear("a terminated")
				}
				kill(p, c)
				require.Equal(t, Result{ExitCode: -1, Canceled: true, Killed: true}, stopped(t, p))
				require.Equal(t, inGrace, len(s.events()) == 1)
			})
		}
	}
}

func TestSIGKILLAsTheFirstSignal(t *testing.T) {
	s := newStage(t)
	p := s.start(s.actorCmd("a", "stays"), Options{Signal: os.Kill, Grace: long}, "a")
	p.Stop()
	require.True(t, stopped(t, p).Killed)
}

func TestTimeouts(t *testing.T) {
	const timeout = 30 * time.Millisecond
	run := func(ctx context.Context, t *testing.T, cmd *exec.Cmd, opts Options) {
		result, err := Run(ctx, cmd, opts)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, context.Canceled)
		require.Equal(t, Result{ExitCode: -1, TimedOut: true}, outcome(result))
	}
	t.Run("option", func(t *testing.T) {
		began := time.Now()
		run(t.Context(), t, exec.Command("sleep", "100"), Options{Timeout: timeout})
		require.GreaterOrEqual(t, time.Since(began), timeout)
	})
	t.Run("deadline shared with CommandContext", func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), timeout, context.Canceled)
		defer cancel()
		run(ctx, t, exec.CommandContext(ctx, "sleep", "100"), Options{})
	})
}

func TestTheFirstReasonCounts(t *testing.T) {
	s := newStage(t)
	cause := errors.New("superseded by a newer commit")
	ctx, cancel := context.WithCancelCause(t.Context())
	p, err := Start(ctx, s.actorCmd("a", "stays"), Options{Grace: short})
	require.NoError(t, err)
	s.ready("a")
	cancel(fmt.Errorf("%w: %w", cause, context.DeadlineExceeded))
	require.Equal(t, Result{ExitCode: -1, Canceled: true, Killed: true}, stopped(t, p))
	result, err := p.Wait()
	require.ErrorIs(t, err, cause)
	require.GreaterOrEqual(t, result.Duration, short)
}

func TestCommandContextStopsGracefully(t *testing.T) {
	for _, ownCancel := range []func() error{nil, func() error { panic("not overwritten") }} {
		s := newStage(t)
		ctx, cancel := context.WithCancel(t.Context())
		cmd := exec.CommandContext(ctx, "sh", "-c", s.expand("exec ACTOR a stays"))
		cmd.Cancel, cmd.WaitDelay = ownCancel, time.Nanosecond
		p := s.start(cmd, Options{Grace: long}, "a")
		cancel()
		s.hear("a terminated")
		requireRunning(t, p)
		s.dismiss("a")
		require.Equal(t, Result{Canceled: true}, stopped(t, p))
	}
}

func TestLogAndErrorHoldNoSecret(t *testing.T) {
	s := newStage(t)
	var log bytes.Buffer
	cmd := s.sh("echo hunter2; exec ACTOR a stays")
	cmd.Env = append(os.Environ(), "TOKEN=hunter2")
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	p := s.start(cmd, Options{Grace: short, Logger: logger}, "a")
	p.Stop()
	_, err := p.Wait()
	require.EqualError(t, err, "execx: stopped: context canceled; signal: killed")
	require.Contains(t, log.String(), `level=INFO msg="stopping a process"`)
	require.Contains(t, log.String(), `level=INFO msg="killing a process"`)
	require.NotContains(t, log.String(), "hunter2")
}
