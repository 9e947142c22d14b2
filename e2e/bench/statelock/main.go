// Statelock measures what Guard.Run adds to a plan of one resource, and how
// Parse scales.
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

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

const (
	maxOverhead = 1.05
	// Ten times the output would take a quadratic parser a hundred times as long.
	maxGrowth = 15
)

func main() {
	rounds := flag.Int("rounds", 201, "plans per contender")
	only := flag.String("row", "", "run only this row: terraform, tofu or parse")
	flag.Parse()
	table := benchkit.Table{{"Row", "Figure", "Peer", "Ratio", "Target", ""}}
	for _, tool := range []testkit.Tool{testkit.Terraform, testkit.Tofu} {
		if *only == "" || *only == tool.String() {
			if err := measurePlan(&table, tool, *rounds); err != nil {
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

func measurePlan(table *benchkit.Table, tool testkit.Tool, rounds int) error {
	path, err := tool.Find()
	if err != nil {
		return err
	}
	rig, err := tfrig.New(path, nil)
	if err != nil {
		return err
	}
	defer rig.Close()
	backend, err := httpbackend.Start()
	if err != nil {
		return err
	}
	defer backend.Close()
	dir := filepath.Join(rig.Dir, "root")
	if err := tfrig.WriteRoot(dir, backend.HCL("state"), `resource "terraform_data" "a" {}`); err != nil {
		return err
	}
	if _, err := rig.Run(dir, "init"); err != nil {
		return err
	}
	guard, err := statelock.Open(filepath.Join(rig.Dir, "journal"), statelock.Options{})
	if err != nil {
		return err
	}
	plan := func() *exec.Cmd {
		cmd := rig.Command(dir, "plan", "-input=false")
		cmd.Stdout, cmd.Stderr = execx.NewCapture(0), execx.NewCapture(0)
		return cmd
	}
	times, err := benchkit.Interleave(rounds,
		func() error { _, err := guard.Run(context.Background(), "state", plan); return err },
		func() error { return plan().Run() })
	if err != nil {
		return err
	}
	ratio := benchkit.Ratio(times[0], times[1])
	table.Add("`Guard.Run`, "+tool.String()+" plan", benchkit.Round(times[0]).String(), "os/exec: "+benchkit.Round(times[1]).String(),
		fmt.Sprintf("%.3f", ratio), fmt.Sprint("≤ ", maxOverhead), benchkit.Verdict(ratio <= maxOverhead))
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
