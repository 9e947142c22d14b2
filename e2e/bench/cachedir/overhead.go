package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/registry"
)

const (
	overheadTarget  = 0.05
	samplesPerRound = 3
	crowd           = 1000
)

// A scene is a warm cache, and a root that is initialised on it again and again.
type scene struct {
	name         string
	cache        *cachedir.Cache
	config, lock string
	own, tool    []time.Duration
}

func (l *lab) measureOverhead() error {
	l.reg.SetBandwidth(0)
	defer l.reg.SetBandwidth(bandwidth)
	scenes, err := l.setScenes()
	if err != nil {
		return err
	}
	syscall.Sync()
	for range *rounds * samplesPerRound {
		for _, s := range scenes {
			if _, err := l.timeInit(s); err != nil {
				return err
			}
		}
	}
	table := benchkit.Table{{"Warm init", "Library", "Tool", "Share", "Target", ""}}
	for _, s := range scenes {
		own, tool := benchkit.Median(s.own), benchkit.Median(s.tool)
		share := benchkit.Ratio(own, tool)
		table.Add(s.name, benchkit.Round(own).String(), benchkit.Round(tool).String(),
			fmt.Sprintf("%.1f%%", 100*share), fmt.Sprintf("≤ %g%%", 100*overheadTarget), benchkit.Verdict(share <= overheadTarget))
	}
	fmt.Printf("One init at a time, in a new workspace. Medians of %d.\n\n", *rounds*samplesPerRound)
	table.Print(os.Stdout)
	return nil
}

func (l *lab) setScenes() (scenes []*scene, err error) {
	others := make([]registry.Package, crowd)
	for i := range others {
		others[i] = registry.Package{Name: fmt.Sprint("other", i), Version: "1.0.0", Stub: true}
	}
	if err := errors.Join(l.reg.Publish(others...), l.publishHuge()); err != nil {
		return nil, err
	}
	// In batches, because the tool's time grows with the square of its providers.
	var crowded []string
	for batch := range slices.Chunk(others, 20) {
		crowded = append(crowded, l.uses(batch...))
	}
	for _, kind := range []struct {
		name    string
		configs []string // fill the cache; the last is measured
	}{
		{"3 providers", []string{l.config}},
		{"3 providers, one of 1 GB", []string{l.uses(huge, providers[1], providers[2])}},
		{"3 providers, 1,000 more stored", append(crowded, l.config)},
	} {
		dir, err := os.MkdirTemp(l.dir, "cache")
		if err != nil {
			return nil, err
		}
		cache, err := cachedir.Open(dir, cachedir.Options{})
		if err != nil {
			return nil, err
		}
		var config, lock string
		for _, config = range kind.configs {
			if lock, err = l.timeInit(&scene{cache: cache, config: config}); err != nil {
				return nil, err
			}
		}
		scenes = append(scenes,
			&scene{name: kind.name + ", no lock file", cache: cache, config: config},
			&scene{name: kind.name + ", lock file", cache: cache, config: config, lock: lock})
	}
	return scenes, nil
}

// timeInit adds a sample to the scene, and returns the lock file. InitFunc
// shows exactly when the tool starts and ends.
func (l *lab) timeInit(s *scene) (string, error) {
	dirs, err := l.roots(1, s.config, s.lock)
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	var tool time.Duration
	started := time.Now()
	_, err = s.cache.InitFunc(context.Background(), cachedir.Workspace{Dir: dirs[0], Args: initArgs, Env: l.terraform.Env},
		func(_ context.Context, extraEnv map[string]string) error {
			defer func(started time.Time) { tool += time.Since(started) }(time.Now())
			cmd := l.terraform.Command(dirs[0], initArgs...)
			for name, value := range extraEnv {
				cmd.Env = append(cmd.Env, name+"="+value)
			}
			return cmd.Run()
		})
	if err != nil {
		return "", err
	}
	s.own, s.tool = append(s.own, time.Since(started)-tool), append(s.tool, tool)
	lock, err := os.ReadFile(filepath.Join(dirs[0], lockName))
	return string(lock), err
}
