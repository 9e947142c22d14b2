// Command runner is a small, real Terraform runner. It syncs a repository, then
// inits and plans its roots in parallel on one plugin cache. Kill it at any
// moment: the next run mends what was left.
//
//	runner -repo URL -rev REV -data DIR [flags] [ROOT...]
//
// It exits 0 if every root planned, 2 on bad usage, and 1 otherwise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	cfg, err := parseFlags(os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		return
	case err != nil:
		fmt.Fprintf(os.Stderr, "runner: %v (see -help)\n", err)
		os.Exit(2)
	}

	logger := slog.New(newLineHandler(os.Stdout))
	ctx, kill := stopOnSignals(logger)
	outcomes, err := runJob(ctx, cfg, kill, logger)
	if err != nil {
		fmt.Fprintln(os.Stderr, "runner:", err)
		os.Exit(1)
	}
	if failed := printOutcomes(os.Stdout, outcomes); failed > 0 {
		os.Exit(1)
	}
}

// stopOnSignals cancels the context on the first signal and closes the channel
// on the second. The tools run in process groups of their own, so Ctrl-C
// reaches them only this way.
func stopOnSignals(logger *slog.Logger) (context.Context, <-chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	kill := make(chan struct{})
	go func() {
		<-signals
		cancel()
		logger.Info("stopping gracefully; a second signal kills")
		<-signals
		close(kill)
		logger.Info("killing")
	}()
	return ctx, kill
}
