// Statelock measures what Guard.Run adds to a plan of one resource, with and without a store, and to a large
// apply, and how Parse scales.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/memstore"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

const (
	maxOverhead      = 1.05
	maxApplyOverhead = 1.02
	// Ten times the output would take a quadratic parser a hundred times as long.
	maxGrowth = 15

	storeRoundTrip = 30 * time.Millisecond
	maxStoreCost   = 100 * time.Millisecond
)

func main() {
	rounds := flag.Int("rounds", 201, "plans per contender")
	only := flag.String("row", "", "run only this row: terraform, tofu, store, apply or parse")
	applies := flag.Int("applies", 5, "applies of 5,000 resources per contender")
	flag.Parse()
	table := benchkit.Table{{"Row", "Figure", "Peer", "Ratio", "Target", ""}}
	for _, tool := range []testkit.Tool{testkit.Terraform, testkit.Tofu} {
		plan := row{tool.String() + " plan", `resource "terraform_data" "a" {}`, []string{"plan", "-input=false"}, maxOverhead}
		if *only == "" || *only == tool.String() {
			if err := plan.measure(&table, tool, *rounds); err != nil {
				log.Fatal(err)
			}
		}
		if *only == "" || *only == "store" {
			if err := plan.measureStore(&table, tool, *rounds); err != nil {
				log.Fatal(err)
			}
		}
		if *only == "" || *only == "apply" {
			apply := row{tool.String() + " apply of 5,000", largeRoot(), []string{"apply", "-auto-approve"}, maxApplyOverhead}
			if err := apply.measure(&table, tool, *applies); err != nil {
				log.Fatal(err)
			}
		}
	}
	if *only == "" || *only == "parse" {
		if err := measureParse(&table); err != nil {
			log.Fatal(err)
		}
	}
	table.Print(os.Stdout)
}

// largeRoot has many small counts, since the tools take quadratic time over a large one.
func largeRoot() string {
	var root strings.Builder
	for i := range 500 {
		fmt.Fprintf(&root, "resource \"terraform_data\" \"r%d\" { count = 10 }\n", i)
	}
	return root.String()
}

// A row is a command that is run on an empty state.
type row struct {
	name, config string
	args         []string
	target       float64
}

// time returns the medians of Guard.Run and of os/exec.
func (r row) time(tool testkit.Tool, opts statelock.Options, rounds int) ([]time.Duration, error) {
	lab, err := tfrig.StartLab(tool)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	rig, backend := lab.Rig, lab.Backend
	dir := filepath.Join(rig.Dir, "root")
	if err := tfrig.WriteRoot(dir, backend.HCL("state"), r.config); err != nil {
		return nil, err
	}
	if _, err := rig.Run(dir, "init"); err != nil {
		return nil, err
	}
	guard, err := statelock.Open(filepath.Join(rig.Dir, "journal"), opts)
	if err != nil {
		return nil, err
	}
	command := func() *exec.Cmd {
		backend.Forget("state")
		cmd := rig.Command(dir, r.args...)
		cmd.Stdout, cmd.Stderr = execx.NewCapture(0), execx.NewCapture(0)
		return cmd
	}
	return benchkit.Interleave(rounds,
		func() error { _, err := guard.Run(context.Background(), "state", command); return err },
		func() error { return command().Run() })
}

func (r row) measure(table *benchkit.Table, tool testkit.Tool, rounds int) error {
	times, err := r.time(tool, statelock.Options{}, rounds)
	if err != nil {
		return err
	}
	ratio := benchkit.Ratio(times[0], times[1])
	table.Add("`Guard.Run`, "+r.name, benchkit.Round(times[0]).String(), "os/exec: "+benchkit.Round(times[1]).String(),
		fmt.Sprintf("%.3f", ratio), fmt.Sprint("≤ ", r.target), benchkit.Verdict(ratio <= r.target))
	return nil
}

// measureStore is under Auto, where a plan has most to tell the store.
func (r row) measureStore(table *benchkit.Table, tool testkit.Tool, rounds int) error {
	store := new(memstore.Bucket).Client(memstore.Delay(storeRoundTrip))
	times, err := r.time(tool, statelock.Options{Store: store, Policy: statelock.Policy{ForceUnlock: statelock.Auto}}, rounds)
	if err != nil {
		return err
	}
	cost := times[0] - times[1]
	table.Add("`Guard.Run` with a store, "+r.name, benchkit.Round(times[0]).String(), "os/exec: "+benchkit.Round(times[1]).String(),
		fmt.Sprintf("%+dms", cost.Milliseconds()), fmt.Sprint("≤ +", maxStoreCost), benchkit.Verdict(cost <= maxStoreCost))
	return nil
}

func measureParse(table *benchkit.Table) error {
	const progress = "aws_instance.web: Refreshing state... [id=i-0123456789abcdef0]\n"
	parse := func(size int) func() error {
		output := strings.Repeat(progress, size/len(progress)) + "Error: Error acquiring the state lock\nLock Info:\n  ID: last\n"
		return func() error {
			if lock, _ := statelock.Parse(output); lock.ID != "last" {
				return errors.New("the lock error was not found")
			}
			return nil
		}
	}
	times, err := benchkit.Interleave(5, parse(100e6), parse(10e6))
	if err != nil {
		return err
	}
	ratio := benchkit.Ratio(times[0], times[1])
	table.Add("`Parse`, 100 MB", benchkit.Round(times[0]).String(), "10 MB: "+benchkit.Round(times[1]).String(),
		fmt.Sprintf("%.1f", ratio), fmt.Sprint("≤ ", maxGrowth), benchkit.Verdict(ratio <= maxGrowth))
	return nil
}
