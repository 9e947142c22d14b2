package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

const (
	// The most that this checkout may take, as a multiple of the release's time.
	crowdTarget = 1.10
	warmTarget  = 1.05

	moduleFiles = 50
)

// compareCrowds measures the cells of the peers' table with both checkouts.
func (l *lab) compareCrowds(designFilter, cellFilter *regexp.Regexp) error {
	table := benchkit.Table{{"Cell", "Design", "Release", "This checkout", "Ratio", "Target", ""}}
	for _, c := range allCells {
		for _, today := range l.designs() {
			if !today.isOurs() || !designFilter.MatchString(today.name) || !cellFilter.MatchString(c.name) {
				continue
			}
			pair, results := [2]design{{today.name, today.rig, l.release.initAndPlan}, today}, [2]result{}
			for turn := range 2 * *rounds {
				i := (turn + turn/2) % 2 // ABBA
				if err := l.measure(pair[i], c, &results[i]); err != nil {
					return err
				}
			}
			ratio := benchkit.Ratio(results[1].time(), results[0].time())
			target, verdict := fmt.Sprintf("≤ %g", crowdTarget), benchkit.Verdict(ratio <= crowdTarget && results[1].failed == 0)
			if c.locked && !c.warm {
				target, verdict = "see the peers", ""
			}
			table.Add(c.name, today.name, results[0].String(), results[1].String(), fmt.Sprintf("%.2f", ratio), target, verdict)
		}
	}
	fmt.Printf("%d workspaces, init then plan. Median seconds / failed workspaces / downloads / MB on disk.\n\n", workspaces)
	table.Print(os.Stdout)
	return nil
}

// compareWarmInits measures one Init at a time with both checkouts.
func (l *lab) compareWarmInits(cellFilter *regexp.Regexp) error {
	l.reg.SetBandwidth(0)
	defer l.reg.SetBandwidth(bandwidth)
	module, err := l.gitModule()
	if err != nil {
		return err
	}
	lock := l.locks[l.terraform]
	runners, caches := [2]runner{l.release, l.today}, [2]string{filepath.Join(l.dir, "release"), filepath.Join(l.dir, "today")}
	table := benchkit.Table{{"Warm Init", "Release", "This checkout", "Ratio", "Target", ""}}
	for _, scene := range []struct {
		name, config, lock string
		again              bool
	}{
		{"new workspace, no lock file", l.config, "", false},
		{"new workspace, lock file", l.config, lock, false},
		{"new workspace, lock file, git module", l.config + module, lock, false},
		{"initialised workspace, git module", l.config + module, lock, true},
	} {
		if !cellFilter.MatchString(scene.name) {
			continue
		}
		var dirs [2][]string
		var times [2][]time.Duration
		// The first of each fills the cache, and does not count.
		for turn := range 2 + 2**rounds*samplesPerRound {
			i := (turn + turn/2) % 2
			if dirs[i] == nil || !scene.again {
				if dirs[i], err = l.roots(1, scene.config, scene.lock); err != nil {
					return err
				}
			}
			syscall.Sync()
			measured, err := runners[i].run(l.terraform, caches[i], dirs[i], 1, false)
			if err != nil || measured.failed > 0 {
				return errors.Join(errors.New(scene.name+": the init failed"), err)
			}
			times[i] = append(times[i], measured.time)
		}
		release, today := benchkit.Median(times[0][1:]), benchkit.Median(times[1][1:])
		ratio := benchkit.Ratio(today, release)
		table.Add(scene.name, benchkit.Round(release).String(), benchkit.Round(today).String(),
			fmt.Sprintf("%.3f", ratio), fmt.Sprintf("≤ %g", warmTarget), benchkit.Verdict(ratio <= warmTarget))
	}
	fmt.Printf("One Init at a time. Medians of %d.\n\n", *rounds*samplesPerRound)
	table.Print(os.Stdout)
	return nil
}

// gitModule makes a local repository, and returns a block that calls it.
func (l *lab) gitModule() (string, error) {
	dir, err := os.MkdirTemp(l.dir, "module")
	for i := range moduleFiles {
		text := fmt.Sprintf("locals {\n  l%d = %q\n}\n", i, strings.Repeat("x", 4000))
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".tf")), []byte(text), 0o644))
	}
	for _, args := range [][]string{{"init", "-b", "main"}, {"add", "."}, {"commit", "-m", "Add a module"}} {
		git := exec.Command("git", slices.Concat([]string{"-c", "user.name=bench", "-c", "user.email=bench@example.test"}, args)...)
		git.Dir, git.Env = dir, l.terraform.Env
		if err == nil {
			err = git.Run()
		}
	}
	return fmt.Sprintf("module \"m\" {\n  source = \"git::file://%s?ref=main\"\n}\n", dir), err
}
