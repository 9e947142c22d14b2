package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

// A design is one way to init and plan many workspaces.
type design struct {
	name string
	rig  *tfrig.Rig
	run  runFunc
}

// A runFunc works on all the workspaces at once, and counts those that fail.
type runFunc func(rig *tfrig.Rig, cache string, dirs []string) (failed int, err error)

const (
	ours       = "procsafe"
	oursOnTofu = "procsafe, tofu"
	oneFlock   = "one flock around init"
	noCache    = "no cache"
	terragrunt = "Terragrunt cache server"
)

func (l *lab) designs() []design {
	return []design{
		{"shared cache, unguarded", l.terraform, unguarded},
		{noCache, l.terraform, uncached},
		{oneFlock, l.terraform, serialised},
		{terragrunt, l.terraform, l.terragrunt},
		{ours, l.terraform, l.today.initAndPlan},
		{"tofu, its own lock", l.tofu, unguarded},
		{oursOnTofu, l.tofu, l.today.initAndPlan},
	}
}

func plainInit(rig *tfrig.Rig, dir, cache string) error {
	cmd := rig.Command(dir, initArgs...)
	cmd.Env = append(cmd.Env, "TF_PLUGIN_CACHE_DIR="+cache)
	return cmd.Run()
}

func unguarded(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
	return initAndPlan(rig, dirs, func(dir string) error { return plainInit(rig, dir, cache) }), nil
}

func uncached(rig *tfrig.Rig, _ string, dirs []string) (int, error) { return unguarded(rig, "", dirs) }

func serialised(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
	return initAndPlan(rig, dirs, func(dir string) error {
		return lockfile.Do(context.Background(), filepath.Join(cache, "lock"), lockfile.Options{}, func(context.Context) error {
			return plainInit(rig, dir, cache)
		})
	}), nil
}

// terragrunt plans all the workspaces in one process, which inits each first.
func (l *lab) terragrunt(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
	return l.runAll(rig, cache, dirs, planArgs, "to add, 0 to change")
}

func (l *lab) terragruntInits(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
	return l.runAll(rig, cache, dirs, initArgs, "has been successfully initialized")
}

// runAll counts as failed the workspaces for which the tool has not printed success.
func (l *lab) runAll(rig *tfrig.Rig, cache string, dirs, args []string, success string) (int, error) {
	path, err := testkit.Terragrunt.Find()
	if err != nil {
		return 0, err
	}
	for _, dir := range dirs {
		if err := os.WriteFile(filepath.Join(dir, "terragrunt.hcl"), nil, 0o644); err != nil {
			return 0, err
		}
	}
	cmd := exec.Command(path, slices.Concat([]string{
		"run", "--all", "--non-interactive", "--no-color", "--tf-path", rig.Tool, "--parallelism", strconv.Itoa(workspaces),
		"--provider-cache", "--provider-cache-dir", cache, "--provider-cache-registry-names", l.host(), "--",
	}, args)...)
	cmd.Dir, cmd.Env = filepath.Dir(dirs[0]), rig.Env
	output, err := cmd.CombinedOutput()
	succeeded := strings.Count(string(output), success)
	if succeeded == 0 {
		_, _ = os.Stderr.Write(output)
		return len(dirs), err
	}
	return len(dirs) - succeeded, nil
}
