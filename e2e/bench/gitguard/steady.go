package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/gitguard"
)

// A habit is how one kind of runner syncs, and the plain commands that do the same.
type habit struct {
	name   string
	source gitguard.Source
	plain  []string
}

var habits = []habit{
	{"default", gitguard.Source{}, []string{"fetch -q origin followed", "checkout -q --detach FETCH_HEAD"}},
	{
		"Force, Tags, Submodules", gitguard.Source{Force: true, Tags: true, Submodules: true},
		[]string{"fetch -q origin --tags --force --prune followed", "checkout -q --force --detach FETCH_HEAD", "clean -q -ffdx"},
	},
}

// measureSteady follows one branch, as a runner does all day.
func measureSteady(table *benchkit.Table, gits []git, root string) error {
	for _, size := range []struct {
		files int
		most  float64
	}{{500, 1.5}, {*manyFiles, 1.3}} {
		origin := filepath.Join(root, fmt.Sprint("steady-", size.files))
		if err := monorepo(gits[0], origin, size.files, 0); err != nil {
			return err
		}
		f := follower{git: gits[len(gits)-1], origin: origin, ours: origin + "-ours", plain: origin + "-plain", files: size.files}
		err := f.script(origin, "branch followed main")
		if err == nil {
			err = f.script("", "clone -q file://"+origin+" "+f.plain)
		}
		for i := 0; i < len(habits) && err == nil; i++ {
			err = f.race(table, habits[i], size.most)
		}
		if err != nil {
			return err
		}
		_, _ = os.RemoveAll(f.ours), os.RemoveAll(f.plain) // the root goes in the end
	}
	return nil
}

// A follower has two checkouts of one origin.
type follower struct {
	git
	origin, ours, plain string
	files               int
}

func (f follower) race(table *benchkit.Table, h habit, most float64) error {
	h.source.URL, h.source.Rev = "file://"+f.origin, "followed"
	ours := func() error { return f.sync(f.ours, gitguard.Options{}, h.source) }
	plain := func() error { return f.script(f.plain, h.plain...) }
	if _, err := benchkit.Interleave(2, ours, plain); err != nil {
		return err
	}
	syscall.Sync() // writing back the set-up would disturb the samples
	name := fmt.Sprintf("%d files, %s, ", f.files, h.name)

	var samples [2][]time.Duration
	for round := range syncRounds {
		if err := f.commit(h.name, round); err != nil {
			return err
		}
		times, err := benchkit.Interleave(1, ours, plain)
		if err != nil {
			return err
		}
		samples[0], samples[1] = append(samples[0], times[0]), append(samples[1], times[1])
		syscall.Sync() // or each Sync would flush what the peer has left unflushed
	}
	addRatio(table, name+"one commit", f.git, "plain", []time.Duration{benchkit.Median(samples[0]), benchkit.Median(samples[1])}, most)

	medians, err := benchkit.Interleave(syncRounds, ours, plain)
	if err != nil {
		return err
	}
	ratio := benchkit.Ratio(medians[1], medians[0])
	table.Add(name+"no change", f.version, benchkit.Round(medians[0]).String(), "plain: "+benchkit.Round(medians[1]).String(),
		fmt.Sprintf("%.1f times faster", ratio), "at least 2", benchkit.Verdict(ratio >= 2))
	return nil
}

func (f follower) commit(label string, round int) error {
	text := fmt.Sprintln("#", label, round)
	stream := bytes.NewBufferString(commitOn("followed", "followed^0"))
	fmt.Fprintf(stream, "M 644 inline root%d/module0/%d.tf\ndata %d\n%s\n", round, round, len(text), text)
	return f.Import(f.origin, stream)
}
