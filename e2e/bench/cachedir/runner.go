package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A runner is the program in ./runner, built against some checkout of procsafe.
type runner string

// buildRunner leaves the checkout as it is: the program is laid over it.
func (l *lab) buildRunner(checkout string) (runner, error) {
	checkout, err := filepath.Abs(checkout)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(l.dir, "runner")
	if err != nil {
		return "", err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(checkout, "benchrunner", "main.go"): filepath.Join(testkit.RepoRoot(), "e2e/bench/cachedir/runner/main.go"),
	}})
	if err != nil {
		return "", err
	}
	overlayFile, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "runner")
	if err := os.WriteFile(overlayFile, overlay, 0o644); err != nil {
		return "", err
	}
	out, err := exec.Command("go", "build", "-C", checkout, "-buildvcs=false", "-overlay", overlayFile, "-o", program, "./benchrunner").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building against %s: %w\n%s", checkout, err, out)
	}
	return runner(program), nil
}

// A load is what one process of a runner took.
type load struct {
	failed int
	time   time.Duration
	memory int64
}

func (r runner) run(rig *tfrig.Rig, cache string, dirs []string, parallel int, plan bool) (measured load, err error) {
	args := []string{"-tool", rig.Tool, "-cache", cache, fmt.Sprint("-parallel=", parallel), fmt.Sprint("-plan=", plan)}
	cmd := exec.Command(string(r), append(args, dirs...)...)
	cmd.Env, cmd.Stderr = rig.Env, os.Stderr
	output, err := cmd.Output()
	if err == nil {
		_, err = fmt.Sscan(string(output), &measured.failed, &measured.time, &measured.memory)
	}
	return measured, err
}

// initAndPlan is the run of a design.
func (r runner) initAndPlan(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
	measured, err := r.run(rig, cache, dirs, len(dirs), true)
	return measured.failed, err
}
