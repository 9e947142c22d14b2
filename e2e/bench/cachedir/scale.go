package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

const (
	manyWorkspaces = 80
	atATime        = 15
	memoryTarget   = 50 * megabyte

	// runnerArgument makes this program a runner and nothing else, so that
	// its memory is not the registry's: runner TOOL CACHE DIR...
	runnerArgument = "runner"
)

// playRunner prints its failures and its peak resident memory.
func playRunner() error {
	failed, err := procsafeAtATime(&tfrig.Rig{Tool: os.Args[2], Env: os.Environ()}, os.Args[3], os.Args[4:], atATime)
	if err != nil {
		return err
	}
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	var kibibytes int64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		return err
	}
	fmt.Println(failed, kibibytes<<10)
	return nil
}

type load struct {
	each   time.Duration
	failed int
	memory int64
}

// measureScale runs each size once: the large one is its own average.
func (l *lab) measureScale() error {
	table := benchkit.Table{{"Cache", "Failed", "Per workspace", "With 8", "Ratio (≤ 1)", "Peak memory (< 50 MB)", ""}}
	caches := map[int]string{workspaces: filepath.Join(l.dir, "few"), manyWorkspaces: filepath.Join(l.dir, "many")}
	for _, state := range []string{"cold", "warm"} {
		few, err := l.runLoad(workspaces, caches[workspaces])
		if err != nil {
			return err
		}
		many, err := l.runLoad(manyWorkspaces, caches[manyWorkspaces])
		if err != nil {
			return err
		}
		table.Add(state, strconv.Itoa(many.failed), benchkit.Round(many.each).String(), benchkit.Round(few.each).String(),
			fmt.Sprintf("%.2f", benchkit.Ratio(many.each, few.each)), fmt.Sprintf("%d MB", many.memory/megabyte),
			benchkit.Verdict(many.failed == 0 && many.each <= few.each && many.memory < memoryTarget))
	}
	fmt.Printf("%d workspaces with no lock file, %d at a time, init then plan.\n\n", manyWorkspaces, atATime)
	table.Print(os.Stdout)
	return nil
}

func (l *lab) runLoad(n int, cache string) (measured load, err error) {
	dirs, err := l.roots(n, l.config, "")
	if err != nil {
		return load{}, err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	self, err := os.Executable()
	if err != nil {
		return load{}, err
	}
	cmd := exec.Command(self, append([]string{runnerArgument, l.terraform.Tool, cache}, dirs...)...)
	cmd.Env, cmd.Stderr = l.terraform.Env, os.Stderr
	syscall.Sync()
	started := time.Now()
	output, err := cmd.Output()
	if err != nil {
		return load{}, err
	}
	measured.each = time.Since(started) / time.Duration(n)
	_, err = fmt.Sscan(string(output), &measured.failed, &measured.memory)
	return measured, err
}
