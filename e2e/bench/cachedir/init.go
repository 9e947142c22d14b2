package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

// The cases in which inits are compared, besides the single ones.
const (
	freshInits    = "inits, fresh workspaces"
	repeatedInits = "the same inits repeated"
	wholeJob      = "whole job"
	plansAlone    = "plans alone"
	jobDisk       = "disk"
)

// A contender is a design whose run only inits, with its figure for each case: seconds, or megabytes.
type contender struct {
	design
	job     runFunc // init and plan; nil where no target needs it
	figures map[string]float64
}

// contenders has procsafe first for each tool.
func (l *lab) contenders(filter *regexp.Regexp) (all []*contender) {
	add := func(name string, rig *tfrig.Rig, init, job runFunc) {
		if filter.MatchString(name) {
			all = append(all, &contender{design{name, rig, init}, job, map[string]float64{}})
		}
	}
	opts := cachedir.Options{Modules: true, SkipUnchanged: true}
	add(ours, l.terraform, throughTfrun(opts, initArgs), throughTfrun(opts, initArgs, planArgs))
	add("shared cache, unguarded", l.terraform, plainInits, nil)
	add(terragrunt, l.terraform, l.terragruntInits, l.terragrunt)
	add(oursOnTofu, l.tofu, throughTfrun(opts, initArgs), throughTfrun(opts, initArgs, planArgs))
	add("tofu, its own lock", l.tofu, plainInits, nil)
	if *allPeers {
		uncached := func(rig *tfrig.Rig, _ string, dirs []string) (int, error) { return plainInits(rig, "", dirs) }
		add(noCache, l.terraform, uncached, nil)
		add(noCache+", tofu", l.tofu, uncached, nil)
		add(terragrunt+", tofu", l.tofu, l.terragruntInits, l.terragrunt)
	}
	return all
}

func plainInits(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
	return inParallel(dirs, func(dir string) error { return plainInit(rig, dir, cache) }), nil
}

func plainPlans(rig *tfrig.Rig, _ string, dirs []string) (int, error) {
	return initAndPlan(rig, dirs, func(string) error { return nil }), nil
}

// timed returns seconds. A time with a failure in it would mean nothing.
func (c *contender) timed(run runFunc, cache string, dirs []string) (float64, error) {
	syscall.Sync() // nobody pays for the writes of the case before
	started := time.Now()
	failed, err := run(c.rig, cache, dirs)
	if err != nil || failed > 0 {
		return 0, errors.Join(fmt.Errorf("%s: %d of %d roots failed", c.name, failed, len(dirs)), err)
	}
	return time.Since(started).Seconds(), nil
}

// inRoots calls use with new workspaces, and removes them.
func (l *lab) inRoots(n int, config, lock string, use func(dirs []string) error) error {
	dirs, err := l.roots(n, config, lock)
	if err != nil {
		return err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	return use(dirs)
}

// fill returns a cache that one root has warmed, and the lock file which that root was left with.
func (l *lab) fill(c *contender, config, lock string) (cache, after string, err error) {
	if cache, err = os.MkdirTemp(l.dir, "cache"); err != nil {
		return "", "", err
	}
	l.reg.SetBandwidth(0)
	defer l.reg.SetBandwidth(bandwidth)
	err = l.inRoots(1, config, lock, func(dirs []string) error {
		_, err := c.timed(c.run, cache, dirs)
		text, readErr := os.ReadFile(filepath.Join(dirs[0], lockName))
		after = string(text)
		return errors.Join(err, readErr)
	})
	return cache, after, err
}

// measureInits prints the targets for init, on warm caches.
func (l *lab) measureInits(designFilter, cellFilter *regexp.Regexp) error {
	server, call, err := l.serveModule()
	if err != nil {
		return err
	}
	defer server.Close()
	all, cases := l.contenders(designFilter), []string{}
	if cellFilter.MatchString("roots") {
		cases = append(cases, freshInits, repeatedInits, wholeJob, plansAlone, jobDisk)
		for _, c := range all {
			if err := l.measureRoots(c, l.config+call); err != nil {
				return err
			}
		}
	}
	for _, pkg := range []registry.Package{providers[2], huge} {
		if !cellFilter.MatchString(pkg.Name) {
			continue
		}
		name := fmt.Sprintf("one init, %d MB", pkg.Size/megabyte)
		locked, unlocked := name+", lock file", name+", no lock file"
		cases = append(cases, locked, unlocked)
		if err := l.measureSingles(all, pkg, locked, unlocked); err != nil {
			return err
		}
	}
	fmt.Printf("Warm caches. %d roots with lock files, providers and a module, %d at a time. Seconds, and MB on disk.\n\n",
		*jobRoots, workspaces)
	printInits(all, cases)
	return nil
}

func (l *lab) measureRoots(c *contender, config string) error {
	cache, _, err := l.fill(c, config, l.locks[c.rig])
	if err != nil {
		return err
	}
	defer os.RemoveAll(cache)
	measure := func(name string, run runFunc, dirs []string) (err error) {
		c.figures[name], err = c.timed(run, cache, dirs)
		return err
	}
	err = l.inRoots(*jobRoots, config, l.locks[c.rig], func(dirs []string) error {
		err := errors.Join(measure(freshInits, c.run, dirs), measure(repeatedInits, c.run, dirs))
		c.figures[jobDisk] = float64(diskUse(cache, filepath.Dir(dirs[0]))) / megabyte // a plan adds nothing but a record
		if err == nil && c.isOurs() {
			err = measure(plansAlone, plainPlans, dirs)
		}
		return err
	})
	if err != nil || c.job == nil {
		return err
	}
	return l.inRoots(*jobRoots, config, l.locks[c.rig], func(dirs []string) error { return measure(wholeJob, c.job, dirs) })
}

// measureSingles takes medians, but only one sample of a peer that takes over twice as long as procsafe.
func (l *lab) measureSingles(all []*contender, pkg registry.Package, locked, unlocked string) error {
	if pkg == huge {
		if err := l.publishHuge(); err != nil {
			return err
		}
	}
	own, locks := map[*tfrig.Rig]map[string]float64{}, map[*tfrig.Rig]string{}
	for _, c := range all {
		cache, lock, err := l.fill(c, l.uses(pkg), "")
		if err != nil {
			return err
		}
		if locks[c.rig] == "" {
			own[c.rig], locks[c.rig] = c.figures, lock
		}
		for _, scene := range []struct{ name, lock string }{{locked, locks[c.rig]}, {unlocked, ""}} {
			var samples []float64
			for len(samples) < *rounds && (samples == nil || c.figures[scene.name] <= 2*own[c.rig][scene.name]) {
				err := l.inRoots(1, l.uses(pkg), scene.lock, func(dirs []string) error {
					seconds, err := c.timed(c.run, cache, dirs)
					samples = append(samples, seconds)
					return err
				})
				if err != nil {
					return err
				}
				c.figures[scene.name] = benchkit.Median(samples)
			}
		}
		if err := os.RemoveAll(cache); err != nil {
			return err
		}
	}
	return nil
}

func printInits(all []*contender, cases []string) {
	figures := benchkit.Table{append([]string{"Design"}, cases...)}
	targets := benchkit.Table{{"Case", "Design", "Against", "Ratio", "Target", ""}}
	for _, c := range all {
		row := []string{c.name}
		for _, name := range cases {
			cell := ""
			if figure, measured := c.figures[name]; measured {
				cell = fmt.Sprintf("%.3f", figure)
			}
			if row = append(row, cell); c.isOurs() {
				c.judge(&targets, name, all)
			}
		}
		figures.Add(row...)
	}
	figures.Print(os.Stdout)
	targets.Print(os.Stdout)
}

// judge compares procsafe with the best peer on the same tool. Of the peers, only Terragrunt runs the whole job.
func (c *contender) judge(targets *benchkit.Table, name string, all []*contender) {
	if name == plansAlone {
		ratio := c.figures[wholeJob] / c.figures[plansAlone]
		targets.Add(wholeJob, c.name, plansAlone, fmt.Sprintf("%.2f times as long", ratio), "≤ 1.25", benchkit.Verdict(ratio <= 1.25))
		return
	}
	peers := slices.DeleteFunc(slices.Clone(all), func(peer *contender) bool {
		return peer.isOurs() || peer.rig != c.rig || peer.figures[name] == 0
	})
	if len(peers) == 0 {
		return
	}
	best := slices.MinFunc(peers, func(a, b *contender) int { return cmp.Compare(a.figures[name], b.figures[name]) })
	target := cmp.Or(map[string]float64{freshInits: 2, repeatedInits: 10, wholeJob: 2, jobDisk: 4}[name], 1)
	ratio := best.figures[name] / c.figures[name]
	targets.Add(name, c.name, best.name, fmt.Sprintf("%.2f times better", ratio), fmt.Sprintf("≥ %g", target), benchkit.Verdict(ratio >= target))
}
