// Command gitguard measures what gitguard adds to a command, and what its
// recovery saves over cloning again.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	only      = flag.String("only", "", "run one measure: overhead, recovery, steady, sync, sparse or mirrors")
	rounds    = flag.Int("rounds", 1000, "samples of each command")
	manyRefs  = flag.Int("refs", 100_000, "loose refs in the large repository")
	manyFiles = flag.Int("files", 100_000, "files in the large repository")
	crashes   = flag.Int("crashes", 5, "samples of each recovery")
	megabytes = flag.Int("megabytes", 200, "size of the history to recover")
)

// A measure adds its rows to the table.
type measure struct {
	name string
	run  func(table *benchkit.Table, gits []git, root string) error
}

var measures = []measure{
	{"overhead", measureOverhead}, {"recovery", measureRecovery}, {"steady", measureSteady},
	{"sync", measureSync}, {"sparse", measureSparse}, {"mirrors", measureMirrors},
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/gitguard:", err)
		os.Exit(1)
	}
}

func run() error {
	if os.Getenv(runnerVariable) != "" {
		return syncOnce(flag.Arg(0), nil, flag.Arg(1), flag.Arg(2))
	}
	if *only != "" && !slices.ContainsFunc(measures, func(m measure) bool { return m.name == *only }) {
		return fmt.Errorf("no measure is named %q", *only)
	}
	root, err := os.MkdirTemp("", "bench-gitguard")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)

	var gits []git
	for _, tool := range []testkit.Tool{testkit.GitOld, testkit.GitNew} {
		g, err := findGit(tool, root)
		if err != nil {
			return err
		}
		gits = append(gits, g)
	}
	table := benchkit.Table{{"Measure", "Git", "gitguard", "Peer", "Ratio", "Target", "Result"}}
	for _, m := range measures {
		if *only == "" || *only == m.name {
			if err := m.run(&table, gits, root); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	table.Print(os.Stdout)
	return nil
}
