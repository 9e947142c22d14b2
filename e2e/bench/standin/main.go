// Command standin measures what cmd/procsafe adds to the tool's commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const target = 20 * time.Millisecond

var (
	onlyScale = flag.Bool("scale", false, "measure only how the commands' cost grows with the journal and the cache")
	measured  = flag.String("program", "", "the procsafe to measure (default: build this tree's)")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/standin:", err)
		os.Exit(1)
	}
}

func run() error {
	tool, toolErr := testkit.Terraform.Find()
	program, err := gobuild.Program(context.Background(), "cmd/procsafe")
	if err = errors.Join(toolErr, err); err != nil {
		return err
	}
	rig, err := tfrig.New(tool, nil)
	if err != nil {
		return err
	}
	defer rig.Close()
	if err := tfrig.WriteRoot(rig.TempDir(), `resource "terraform_data" "a" {}`); err != nil {
		return err
	}
	program = cmp.Or(*measured, program)
	if err := printScale(program, rig); err != nil || *onlyScale {
		return err
	}
	table := benchkit.Table{{"Command", "Stand-in", "Tool", "Ratio", "Added", "Target", ""}}
	for _, command := range []string{"version", "validate", "plan"} {
		timed := func(argv ...string) func() error {
			return func() error {
				_, err := rig.Program(rig.TempDir(), argv[0], argv[1:]...).Output()
				return err
			}
		}
		medians, err := benchkit.Interleave(51, timed(program, "terraform", command), timed(tool, command))
		if err != nil {
			return err
		}
		added, goal, verdict := medians[0]-medians[1], "none", ""
		if command == "version" {
			goal, verdict = "≤ "+target.String(), benchkit.Verdict(added <= target)
		}
		table.Add("`"+command+"`", benchkit.Round(medians[0]).String(), benchkit.Round(medians[1]).String(),
			fmt.Sprintf("%.2f", benchkit.Ratio(medians[0], medians[1])), added.Round(time.Millisecond).String(), goal, verdict)
	}
	table.Print(os.Stdout)
	return printWatchdogs(program, rig.Dir)
}
