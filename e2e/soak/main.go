// Command soak lets four runner processes share repositories, one cache and one
// state backend while a seeded schedule kills, cancels, breaks and prunes. Then
// it checks, with no step in between, that nothing is broken or left over.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

// A design is one way to write the runner.
type design string

const (
	withProcsafe design = "procsafe"
	withPlain    design = "plain os/exec"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == workerCommand {
		os.Exit(workerMain(os.Args[2]))
	}
	seed := flag.Uint64("seed", 1, "chooses the schedule")
	duration := flag.Duration("duration", 10*time.Minute, "the length of the schedule")
	baseline := flag.Bool("baseline", false, "then run the same schedule with plain os/exec")
	keep := flag.Bool("keep", false, "keep the working directory, with every runner's log")
	flag.Parse()

	designs := []design{withProcsafe}
	if *baseline {
		designs = append(designs, withPlain)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx, designs, newSchedule(*seed, *duration), *keep); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, designs []design, s schedule, keep bool) error {
	var failures error
	table := benchkit.Table{{"Measure", "Required"}}
	for _, d := range designs {
		fmt.Printf("%s: %d faults in %s, seed %d\n", d, len(s.faults), s.duration, s.seed)
		findings, err := soak(ctx, d, s, keep)
		if err != nil {
			return err
		}
		table[0] = append(table[0], string(d))
		for i, f := range findings {
			if i+1 == len(table) {
				table.Add(f.measure, f.required)
			}
			table[i+1] = append(table[i+1], f.figure)
			if d == withProcsafe && !f.ok {
				failures = errors.Join(failures, fmt.Errorf("%s: %s, required %s", f.measure, f.figure, f.required))
			}
		}
	}
	table.Print(os.Stdout)
	return failures
}

func soak(ctx context.Context, d design, s schedule, keep bool) ([]finding, error) {
	w, err := newWorld(d, s.seed)
	if err != nil {
		return nil, err
	}
	defer w.close(keep)

	if err := w.endure(ctx, s); err != nil {
		return nil, err
	}
	findings, err := w.inspect(ctx)
	w.tally.print(os.Stdout)
	return findings, err
}
