// Command execx measures package execx beside os/exec and go-cmd, and prints
// the fault matrix of each.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

// A measure adds its rows to the table.
type measure struct {
	name string
	run  func(table *benchkit.Table) error
}

var measures = []measure{
	{"true", measureTrue},
	{"crowded", measureCrowded},
	{"threads", measureThreads},
	{"memory", measureMemory},
	{"throughput", measureThroughput},
	{"timeout", measureTimeout},
	{"many", measureMany},
	{"limit", measureLimit},
}

var cgroup = flag.String("cgroup", "", "a delegated cgroup v2 directory for the fault matrix")

var effort = flag.Float64("effort", 1, "multiplies the number of rounds")

func rounds(usual int) int { return max(1, int(float64(usual)**effort)) }

func main() {
	only := flag.String("only", "", "comma-separated rows: true, crowded, threads, memory, throughput, timeout, many, limit, matrix")
	role := flag.String("role", "", "used by the benchmark to start itself")
	flag.Parse()
	var err error
	if *role != "" {
		err = play(*role, flag.Args())
	} else {
		err = report(*only)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "execx benchmark:", err)
		os.Exit(1)
	}
}

func report(only string) error {
	wanted := func(name string) bool { return only == "" || slices.Contains(strings.Split(only, ","), name) }
	table := benchkit.Table{{"Measure", "execx", "os/exec", "Cancel + WaitDelay", "go-cmd", "Ratio", "Target", ""}}
	for _, m := range measures {
		if !wanted(m.name) {
			continue
		}
		if err := m.run(&table); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	if len(table) > 1 {
		table.Print(os.Stdout)
	} else if !wanted("matrix") {
		return fmt.Errorf("no row is named %q: see -help", only)
	}
	if wanted("matrix") {
		return printMatrix()
	}
	return nil
}
