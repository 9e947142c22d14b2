//go:build unix

// Command safe-terraform stands in for terraform or tofu, for a runner whose
// code you cannot change. It passes arguments, stdin, output and the exit code
// through, runs each command through package tfrun, and turns any number of signals
// into the one interrupt that lets the tool save its state.
// cmd/procsafe is the complete stand-in; this is the one to copy and change.
//
//	SAFE_TERRAFORM_TOOL   the real program; default: the next "terraform" on PATH,
//	                      or "tofu" if this program's name contains that
//	SAFE_TERRAFORM_CACHE  the cache and the journal; default: "procsafe" in the user's cache directory
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/tfrun"
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	// Never stopped, so that a second signal is swallowed too.
	ctx, _ := signal.NotifyContext(context.Background(), signals...)
	state, err := run(ctx, os.Args[1:])

	switch {
	case state != nil && state.ExitCode() > 0:
		os.Exit(state.ExitCode()) // the tool has said why; 2 is -detailed-exitcode's "changes"
	case state != nil && !state.Exited():
		os.Exit(128 + int(state.Sys().(syscall.WaitStatus).Signal()))
	case err != nil:
		fmt.Fprintln(os.Stderr, "safe-terraform:", err)
		os.Exit(1)
	}
}

// run returns how the tool's last process ended, or nil if none was started.
func run(ctx context.Context, args []string) (*os.ProcessState, error) {
	tool, err := findTool()
	if err != nil {
		return nil, err
	}
	// The watchdog sends the interrupt if the runner's answer is SIGKILL.
	opts := tfrun.Options{Exec: execx.TerraformOptions(), CacheDir: os.Getenv("SAFE_TERRAFORM_CACHE")}
	opts.Exec.Watchdog = true
	if base, err := os.UserCacheDir(); opts.CacheDir == "" && err == nil {
		opts.CacheDir = filepath.Join(base, "procsafe")
	}
	cmd := new(exec.Cmd)
	newCmd := func() *exec.Cmd {
		cmd = exec.Command(tool, args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		return cmd
	}
	var report tfrun.Report
	runner, err := tfrun.Open(opts.CacheDir, opts)
	switch {
	case err == nil:
		report, err = runner.Run(ctx, "", newCmd)
	case !slices.Contains(args, "init"): // the rest can do without the directory
		report.Result, err = execx.Run(ctx, newCmd(), opts.Exec)
	default:
		return nil, fmt.Errorf("set SAFE_TERRAFORM_CACHE to a directory that can be used: %w", err)
	}
	if report.Result.ExitCode == 0 && report.Init.Attempts == 0 && errors.Is(err, context.Canceled) {
		err = nil // it finished its work in spite of the interrupt
	}
	return cmd.ProcessState, err
}

// findTool skips this program, which may be installed under the tool's name.
func findTool() (string, error) {
	name := os.Getenv("SAFE_TERRAFORM_TOOL")
	if name == "" {
		name = "terraform"
		if strings.Contains(filepath.Base(os.Args[0]), "tofu") {
			name = "tofu"
		}
	}
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if filepath.IsAbs(dir) { // never a program from the checkout
				candidates = append(candidates, filepath.Join(dir, name))
			}
		}
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range candidates {
		if _, err := exec.LookPath(candidate); err == nil && !sameFile(candidate, self) {
			return candidate, nil
		}
	}
	return "", errors.New("cannot find the real " + name + ": put it on PATH, or set SAFE_TERRAFORM_TOOL")
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
