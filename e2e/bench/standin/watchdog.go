package main

import (
	"context"
	_ "embed" // for the host
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	watchdogTime   = 10 * time.Millisecond
	watchdogMemory = 5e6

	clientGo = "k8s.io/client-go@v0.36.2"
)

//go:embed testdata/host.go
var hostSource []byte

// printWatchdogs measures procsafe as the watchdog, which it is for the stand-in, and
// a host that links client-go. Naming that costs what it costs to execute it again.
func printWatchdogs(procsafe, scratch string) error {
	host, err := buildHost(scratch)
	if err != nil {
		return err
	}
	table := benchkit.Table{{"Watchdog", "Added", "Private memory", "With shared pages", "Target", ""}}
	for _, program := range []string{procsafe, host} {
		runTrue := func(opts execx.Options) func() error {
			return func() error {
				_, err := execx.Run(context.Background(), exec.Command("true"), opts)
				return err
			}
		}
		medians, err := benchkit.Interleave(201, runTrue(execx.Options{WatchdogProgram: program}), runTrue(execx.Options{}))
		if err != nil {
			return err
		}
		private, resident, err := memoryOfWatchdog(program)
		if err != nil {
			return err
		}
		added, name, goal, verdict := medians[0]-medians[1], "a host with client-go", "none", ""
		if program == procsafe {
			name, goal = "`procsafe`", "≤ 10ms, 5 MB"
			verdict = benchkit.Verdict(added <= watchdogTime && private <= watchdogMemory)
		}
		table.Add(name, benchkit.Round(added).String(), megabytes(private), megabytes(resident), goal, verdict)
	}
	table.Print(os.Stdout)
	return nil
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

// memoryOfWatchdog tells apart the pages of the program's file, which a watchdog
// shares with its runner and with every other.
func memoryOfWatchdog(program string) (private, resident int64, err error) {
	run, err := execx.Start(context.Background(), exec.Command("sleep", "60"), execx.Options{WatchdogProgram: program})
	if err != nil {
		return 0, 0, err
	}
	defer func() {
		run.Kill()
		_, _ = run.Wait()
	}()
	for _, pid := range testkit.Descendants(os.Getpid()) {
		if pid != run.Pid() {
			watchdog, statErr := proctable.Stat(pid)
			status, readErr := os.ReadFile(proctable.Path(pid, "status"))
			_, rest, _ := strings.Cut(string(status), "RssAnon:")
			_, scanErr := fmt.Sscan(rest, &private)
			return private << 10, watchdog.Resident, errors.Join(statErr, readErr, scanErr)
		}
	}
	return 0, 0, errors.New("the watchdog was not found")
}

// buildHost uses a module of its own, so that this one need not require client-go.
func buildHost(scratch string) (string, error) {
	dir := filepath.Join(scratch, "host")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "main.go"), hostSource, 0o644)); err != nil {
		return "", err
	}
	for _, args := range [][]string{
		{"mod", "init", "host"},
		{"mod", "edit", "-require=" + clientGo, "-replace=github.com/procsafe/procsafe=" + testkit.RepoRoot()},
		{"build", "-mod=mod", "-ldflags=-s -w"},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building a host with client-go: %w\n%s", err, out)
		}
	}
	return filepath.Join(dir, "host"), nil
}
