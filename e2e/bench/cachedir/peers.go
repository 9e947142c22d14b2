package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

const workspaces = 8

type cell struct {
	name         string
	warm, locked bool
	// The targets, as times faster than one flock and than the best peer.
	overFlock, overBest float64
}

var allCells = []cell{
	{"cold, no lock file", false, false, 3, 1},
	{"warm, no lock file", true, false, 5, 1.5},
	{"cold, lock file", false, true, 0, 0.8},
	{"warm, lock file", true, true, 0, 1},
}

// A result is the rounds of one design in one cell.
type result struct {
	times     []time.Duration
	downloads []int
	disk      []int64
	failed    int
}

func (r *result) time() time.Duration { return benchkit.Median(r.times) }

func (r *result) String() string {
	return fmt.Sprintf("%.1f / %d of %d / %d / %d", r.time().Seconds(), r.failed, workspaces*len(r.times),
		benchkit.Median(r.downloads), benchkit.Median(r.disk)/megabyte)
}

func (l *lab) comparePeers(designFilter, cellFilter *regexp.Regexp) error {
	designs := slices.DeleteFunc(l.designs(), func(d design) bool { return !designFilter.MatchString(d.name) })
	cells := slices.DeleteFunc(slices.Clone(allCells), func(c cell) bool { return !cellFilter.MatchString(c.name) })
	figures, targets := benchkit.Table{{"Design"}}, benchkit.Table{{"Cell", "Design", "Peer", "Times faster", "Target", ""}}
	for _, d := range designs {
		figures.Add(d.name)
	}
	results := map[string]*result{}
	for _, c := range cells {
		if err := l.measureCell(c, designs, results); err != nil {
			return err
		}
		figures[0] = append(figures[0], c.name)
		for i, d := range designs {
			figures[i+1] = append(figures[i+1], results[d.name].String())
		}
		judge(&targets, c, designs, results)
	}
	fmt.Printf("%d workspaces, init then plan. Median seconds / failed workspaces / downloads / MB on disk.\n\n", workspaces)
	figures.Print(os.Stdout)
	targets.Print(os.Stdout)
	return nil
}

// measureCell replaces the results. The order rotates from round to round.
func (l *lab) measureCell(c cell, designs []design, results map[string]*result) error {
	var due []design
	for _, d := range designs {
		// With no cache, warm is the same as the cold cell before it.
		if d.name != noCache || !c.warm || *cells != "" {
			due, results[d.name] = append(due, d), &result{}
		}
	}
	for round := range *rounds {
		if round == 1 {
			due = slices.DeleteFunc(due, func(d design) bool { return !worthRepeating(d, designs, results) })
		}
		for i := range due {
			d := due[(i+round)%len(due)]
			if err := l.measure(d, c, results[d.name]); err != nil {
				return fmt.Errorf("%s, %s: %w", d.name, c.name, err)
			}
		}
	}
	return nil
}

func (d design) isOurs() bool { return d.name == ours || d.name == oursOnTofu }

// worthRepeating keeps procsafe, and its best peer if that is anywhere near.
func worthRepeating(d design, designs []design, results map[string]*result) bool {
	return d.isOurs() || slices.ContainsFunc(designs, func(own design) bool {
		return own.isOurs() && bestPeer(own, designs, results) == d.name && results[d.name].time() < 2*results[own.name].time()
	})
}

// bestPeer names the fastest design on the same tool that did not fail, if any.
func bestPeer(own design, designs []design, results map[string]*result) (best string) {
	for _, peer := range designs {
		eligible := !peer.isOurs() && peer.rig == own.rig && results[peer.name].failed == 0
		if eligible && (best == "" || results[peer.name].time() < results[best].time()) {
			best = peer.name
		}
	}
	return best
}

func (l *lab) measure(d design, c cell, into *result) error {
	cache, err := os.MkdirTemp(l.dir, "cache")
	if err != nil {
		return err
	}
	defer os.RemoveAll(cache)
	lock := ""
	if c.locked {
		lock = l.locks[d.rig]
	}
	if c.warm {
		if err := l.warmUp(d, cache, lock); err != nil {
			return err
		}
	}
	dirs, err := l.roots(workspaces, l.config, lock)
	if err != nil {
		return err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	l.reg.ResetDownloads()
	syscall.Sync() // nobody pays for the writes of the design before
	started := time.Now()
	failed, err := d.run(d.rig, cache, dirs)
	into.times = append(into.times, time.Since(started))
	into.downloads = append(into.downloads, l.reg.Downloads())
	into.disk = append(into.disk, diskUse(cache, filepath.Dir(dirs[0])))
	into.failed += failed
	return err
}

// warmUp fills the cache through one workspace, so that no race can spoil it.
func (l *lab) warmUp(d design, cache, lock string) error {
	dirs, err := l.roots(1, l.config, lock)
	if err != nil {
		return err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	l.reg.SetBandwidth(0)
	defer l.reg.SetBandwidth(bandwidth)
	if failed, err := d.run(d.rig, cache, dirs); failed > 0 || err != nil {
		return fmt.Errorf("one workspace alone failed (%w)", err)
	}
	return nil
}

// judge compares each procsafe row with the peers on the same tool.
func judge(targets *benchkit.Table, c cell, designs []design, results map[string]*result) {
	for _, own := range designs {
		if !own.isOurs() {
			continue
		}
		compare := func(peer string, target float64) {
			ratio := benchkit.Ratio(results[peer].time(), results[own.name].time())
			met := ratio >= target && results[own.name].failed == 0
			targets.Add(c.name, own.name, peer, fmt.Sprintf("%.2f", ratio), fmt.Sprintf("≥ %g", target), benchkit.Verdict(met))
		}
		if own.name == ours && results[oneFlock] != nil && c.overFlock > 0 {
			compare(oneFlock, c.overFlock)
		}
		if best := bestPeer(own, designs, results); best != "" {
			compare(best, c.overBest)
		}
	}
}
