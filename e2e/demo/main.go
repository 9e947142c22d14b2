// Command demo puts one runner's job through four failures, once with plain
// os/exec and once as examples/runner, and prints what happened to each. All
// of it runs on loopback, with real git and terraform.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == plainCommand {
		os.Exit(plainRunner(os.Args[2:]))
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Println("Building the runner and the provider, and starting a registry and a state backend on loopback.")
	w, err := newWorld(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.close()) }()

	start := time.Now()
	table := benchkit.Table{{"Failure", w.runners[0].name, w.runners[1].name}}
	for _, s := range scenarios {
		fmt.Printf("\n== %s\n", s.title)
		row := []string{s.title}
		for _, r := range w.runners {
			fmt.Printf("-- %s\n", r.name)
			result, playErr := w.play(ctx, s, r)
			if playErr != nil {
				return playErr
			}
			if r.mustPass && !result.ok {
				err = errors.Join(err, fmt.Errorf("%s failed: %s", r.name, s.title))
			}
			row = append(row, result.String())
		}
		table.Add(row...)
	}
	fmt.Println()
	table.Print(os.Stdout)
	fmt.Printf("All figures are from this run, which took %.0f s.\n", time.Since(start).Seconds())
	return errors.Join(err, w.showStandIn(ctx), w.showKilledApply(ctx))
}
