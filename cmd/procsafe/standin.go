package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// unprotected are the subcommands that start no provider and touch neither the
// state nor the cache. The tool replaces this process, so they cost nothing.
var unprotected = []string{"", "version", "fmt", "help", "login", "logout"}

// standIn runs the real tool of this name, and returns the exit code.
func standIn(name string, args []string) int {
	stderr := screen{os.Stderr}
	trail := inheritedTrail(args)
	tool, err := findTool(name, trail.tried)
	if err != nil {
		return stderr.refuse(err)
	}
	// With a trail, a stand-in further up protects this command already.
	direct := len(trail.tried) > 0 || slices.Contains(unprotected, subcommand(args))
	if !direct && os.Getpid() == 1 {
		return runAsInit(stderr)
	}
	if err := trail.extend(tool); err != nil {
		return stderr.refuse(err)
	}
	if direct {
		// Where there is no exec, as on Windows, the tool is a child like any other.
		_ = syscall.Exec(tool, append([]string{tool}, args...), os.Environ())
	}
	return protect(tool, args, stderr)
}

// protect runs the tool through tfrun.
func protect(tool string, args []string, stderr screen) int {
	ctx, relay := startRelay()
	notices := newNotices(stderr)
	runner, err := openStandIn(notices, func(pid int) {
		notices.endWait()
		relay.started(pid)
	})
	if err != nil {
		return stderr.refuse(err)
	}

	var started []*exec.Cmd
	report, err := runner.Run(ctx, setting(stateVariable), func() *exec.Cmd {
		cmd := exec.Command(tool, args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, errorStream()
		relay.terminal.share(cmd)
		started = append(started, cmd)
		return cmd
	})
	notices.endWait()
	stoppedBy := relay.finish()
	relay.beforeExit()

	var last *os.ProcessState
	for _, cmd := range started {
		if cmd.ProcessState != nil {
			last = cmd.ProcessState
		}
	}
	return outcome{runner: runner, report: report, err: err, last: last, stoppedBy: stoppedBy}.conclude(stderr)
}

func openStandIn(notices slog.Handler, onStart func(pid int)) (*tfrun.Runner, error) {
	policy, err := policyFromEnvironment()
	if err != nil {
		return nil, err
	}
	return openRunner(tfrun.Options{
		Exec: execx.Options{
			// As without the stand-in: whoever sent the signal decides when to kill, and
			// a pager reads when it likes.
			Grace: execx.NoEscalation,
			Drain: 365 * 24 * time.Hour,
			// If that kill reaches this process alone, the tool still saves its state.
			Watchdog: runtime.GOOS != "windows",
			OnStart:  onStart,
		},
		// Others wait for an init's downloads, so it cannot take for ever to stop.
		Cache:  cachedir.Options{Modules: true, Exec: execx.Options{Grace: execx.TerraformOptions().Grace}},
		State:  statelock.Options{Policy: policy},
		Logger: slog.New(notices),
	})
}

// errorStream returns stdout for stderr if both lead to one place, so that the
// two streams keep their order on the way through the guard.
func errorStream() io.Writer {
	stdout, outErr := os.Stdout.Stat()
	stderr, errErr := os.Stderr.Stat()
	if errors.Join(outErr, errErr) == nil && os.SameFile(stdout, stderr) {
		return os.Stdout
	}
	return os.Stderr
}

func openRunner(opts tfrun.Options) (*tfrun.Runner, error) {
	dir, err := runnerDir()
	if err != nil {
		return nil, err
	}
	runner, err := tfrun.Open(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: make %s usable, or set %s to another directory", err, dir, dirVariable)
	}
	return runner, nil
}
