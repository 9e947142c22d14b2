// Command lockfile measures package lockfile beside gofrs/flock and
// go-internal's lockedfile, and prints Markdown tables.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

// A bench is one run: its settings and its results so far.
type bench struct {
	dir     string
	rounds  int
	figures benchkit.Table // a column for each peer
	targets benchkit.Table
}

var measures = []struct {
	name string
	run  func(*bench) error
}{
	{"handoff", (*bench).handOff},
	{"fairness", (*bench).fairness},
	{"writer", (*bench).writerAmongReaders},
	{"uncontended", (*bench).uncontended},
	{"crowd", (*bench).crowd},
}

func main() {
	run := runBench
	if len(os.Args) > 1 && os.Args[1] == workerFlag {
		run = func() error { return work(os.Args[2], os.Args[3]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runBench() error {
	var names []string
	for _, measure := range measures {
		names = append(names, measure.name)
	}
	only := flag.String("only", "", "run one measure: "+strings.Join(names, ", "))
	rounds := flag.Int("rounds", 3, "rounds of each measure")
	flag.Parse()
	if *rounds < 1 || *only != "" && !slices.Contains(names, *only) {
		flag.Usage()
		return errors.New("no such measure, or no rounds")
	}
	dir, err := os.MkdirTemp("", "bench-lockfile")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	b := &bench{dir: dir, rounds: *rounds}
	b.addFigures("Measure", func(i int) string { return peers[i].name })
	b.targets.Add("Measure", "Figure", "Target", "Verdict")
	for _, measure := range measures {
		if *only == "" || *only == measure.name {
			if err := measure.run(b); err != nil {
				return fmt.Errorf("%s: %w", measure.name, err)
			}
		}
	}
	b.figures.Print(os.Stdout)
	b.targets.Print(os.Stdout)
	return nil
}

func (b *bench) path(peer peer) string { return filepath.Join(b.dir, peer.name) }

func (b *bench) addFigures(measure string, cell func(peer int) string) {
	row := []string{measure}
	for i := range peers {
		row = append(row, cell(i))
	}
	b.figures.Add(row...)
}

func (b *bench) addDurations(measure string, durations []time.Duration) {
	b.addFigures(measure, func(i int) string { return benchkit.Round(durations[i]).String() })
}

func (b *bench) addTarget(measure string, figure float64, target string, met bool) {
	b.targets.Add(measure, fmt.Sprintf("%.3g", figure), target, benchkit.Verdict(met))
}

// sample collects each peer's samples, a round at a time in rotating order.
func sample[T any](rounds int, measure func(peer) ([]T, error)) ([][]T, error) {
	samples := make([][]T, len(peers))
	for round := range rounds {
		for turn := range peers {
			i := (round + turn) % len(peers)
			more, err := measure(peers[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", peers[i].name, err)
			}
			samples[i] = append(samples[i], more...)
		}
	}
	return samples, nil
}

func medians(samples [][]time.Duration) []time.Duration {
	var result []time.Duration
	for _, s := range samples {
		result = append(result, benchkit.Median(s))
	}
	return result
}
