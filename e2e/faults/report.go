package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"
)

var harms = []harm{falseSuccess, lostData, brokenLock, stuck, abandoned}

// A tally is the result of one job.
type tally struct {
	Points    int // at which a fault can strike, summed over the faults
	Trials    int
	Succeeded int // the disturbed call returned nil
	Failed    int // with any harm
	Harms     map[harm]int
	CPU       time.Duration
}

// add counts a trial, and prints the flags that repeat it if it did harm.
func (sum *tally) add(t *trial, succeeded bool) {
	one := tally{Trials: 1, Failed: min(len(t.harms), 1), Harms: map[harm]int{}}
	if succeeded {
		one.Succeeded = 1
	}
	for _, h := range harms {
		if t.harms[h] == nil {
			continue
		}
		one.Harms[h] = 1
		if !t.scenario.plain || t.job.Verbose {
			fmt.Fprintf(os.Stderr, "-campaigns %s -scenarios '^%s$' -faults %s -seed %d -at %d\t%s\n", t.job.Campaign, t.scenario.name,
				t.fault, t.job.Seed, t.number, t.shorten(fmt.Sprintf("%s\t%s: %v", t.struck, h, t.harms[h])))
		}
	}
	sum.merge(one)
}

func (sum *tally) merge(other tally) {
	sum.Points += other.Points
	sum.CPU += other.CPU
	sum.Trials += other.Trials
	sum.Succeeded += other.Succeeded
	sum.Failed += other.Failed
	if sum.Harms == nil {
		sum.Harms = map[harm]int{}
	}
	for h, n := range other.Harms {
		sum.Harms[h] += n
	}
}

// report prints the table, and returns an error if the library did any harm.
func report(w io.Writer, jobs []job, tallies []tally) (err error) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "campaign\tscenario\tCPU s\tpoints\ttrials\treturned nil\tfailed")
	for _, h := range harms {
		fmt.Fprint(table, "\t", h)
	}
	row := func(c campaign, name string, t tally) {
		fmt.Fprintf(table, "\n%s\t%s\t%.1f\t%d\t%d\t%d\t%d", c, name, t.CPU.Seconds(), t.Points, t.Trials, t.Succeeded, t.Failed)
		for _, h := range harms {
			fmt.Fprint(table, "\t", t.Harms[h])
		}
	}
	var library tally
	for i, j := range jobs {
		row(j.Campaign, j.Scenario, tallies[i])
		if !scenarioNamed(j.Scenario).plain {
			library.merge(tallies[i])
		}
	}
	row("all", "but the plain tools", library)
	fmt.Fprintln(table)
	if library.Failed > 0 {
		err = fmt.Errorf("%d of %d trials failed", library.Failed, library.Trials)
	}
	return errors.Join(err, table.Flush())
}
