package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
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
	subcommand, _, err := statelock.Workspace{Args: args}.Command()
	// With a trail, a stand-in further up protects this command already.
	direct := isOff() || len(trail.tried) > 0 || err == nil && slices.Contains(unprotected, subcommand)
	if !direct && os.Getpid() == 1 {
		return runAsInit(stderr)
	}
	if err := trail.extend(tool); err != nil {
		return stderr.refuse(err)
	}
	if direct {
		return become(tool, args, stderr)
	}
	return protect(tool, args, stderr)
}

// become replaces this process with the tool. Where there is no exec, as on Windows,
// the tool is a child like any other.
func become(tool string, args []string, stderr screen) int {
	_ = syscall.Exec(tool, append([]string{tool}, args...), os.Environ())
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console gives the tool its own
	cmd := exec.Command(tool, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return stderr.refuse(err)
	}
	return cmd.ProcessState.ExitCode()
}

// protect runs the tool through tfrun.
func protect(tool string, args []string, stderr screen) int {
	ctx, relay := startRelay()
	notices := newNotices(stderr)
	runner := openStandIn(args, stderr, notices, func(pid int) {
		notices.endWait()
		relay.started(pid)
	})

	pruning := schedulePruning(runner, stderr)
	pruning.beforeCommand()
	var started []*exec.Cmd
	report, err := runner.Run(ctx, setting(stateVariable), func() *exec.Cmd {
		cmd := exec.Command(tool, args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, errorStream(), inheritedFiles()
		relay.terminal.share(cmd)
		started = append(started, cmd)
		return cmd
	})
	notices.endWait()
	stoppedBy := relay.finish()
	if stoppedBy == nil {
		pruning.afterCommand(report.Init)
	}
	relay.beforeExit()

	end := outcome{report: report, err: err, stoppedBy: stoppedBy}
	for _, cmd := range started {
		if cmd.ProcessState != nil {
			end.last = cmd.ProcessState
		}
	}
	if end.isOurOwnTrouble() {
		stderr.line(unprotectedNotice, err.Error())
		return become(tool, args, stderr)
	}
	return end.conclude(stderr)
}

const unprotectedNotice = "procsafe: running without protection: "

// openStandIn says what is wrong with the settings, and goes on without them.
func openStandIn(args []string, stderr screen, notices slog.Handler, onStart func(pid int)) *tfrun.Runner {
	var state statelock.Options
	var err error
	state.Policy, err = policyFromEnvironment()
	if ws := (statelock.Workspace{Args: args}); ws.CanLock() {
		warmStore()
		_, podsErr := usePods(&state, ws, stderr)
		err = cmp.Or(err, podsErr)
	}
	if err != nil {
		state.Policy = statelock.Policy{}
		stderr.line("procsafe: no lock will be released: ", err.Error())
	}
	skipInit, err := isSet(skipInitVariable)
	if err != nil {
		stderr.line("procsafe: no init will be skipped: ", err.Error())
	}
	opts := tfrun.Options{
		Exec: execx.Options{
			// As without the stand-in: whoever sent the signal decides when to kill, and
			// a pager reads when it likes.
			Grace: execx.NoEscalation,
			Drain: 365 * 24 * time.Hour,
			// If that kill reaches this process alone, the tool still saves its state.
			Watchdog: runtime.GOOS != "windows",
			OnStart:  onStart,
		},
		Cache: cachedir.Options{
			Modules:       true,
			SkipUnchanged: skipInit,
			// Others wait for an init's downloads, so it cannot take for ever to stop.
			Exec: execx.Options{Grace: execx.TerraformOptions().Grace},
		},
		State:  state,
		Logger: slog.New(notices),
	}
	runner, err := openSharedRunner(opts)
	if err != nil {
		stderr.line(unprotectedNotice, err.Error())
		return tfrun.Bare(opts)
	}
	return runner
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
