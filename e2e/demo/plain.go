package main

import (
	"context"
	"flag"
	"log"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/procsafe/procsafe/e2e/internal/plainjob"
)

// plainCommand makes this program the baseline's runner: a process of its own,
// so that it can be killed like the other.
const plainCommand = "plain-runner"

func plainRunner(args []string) (exitCode int) {
	flags := flag.NewFlagSet(plainCommand, flag.ExitOnError)
	repo, rev, data := flags.String("repo", "", ""), flags.String("rev", "", ""), flags.String("data", "", "")
	_ = flags.Parse(args) // exits on an error
	log.SetFlags(log.Ltime)

	ctx, checkout := context.Background(), filepath.Join(*data, "checkout")
	if err := plainjob.Sync(ctx, *repo, *rev, checkout); err != nil {
		log.Print(err)
		return 1
	}
	log.Print("synced")

	var running sync.WaitGroup
	var failed atomic.Bool
	for _, root := range flags.Args() {
		running.Go(func() {
			if err := plainjob.Plan(ctx, "terraform", filepath.Join(checkout, root), filepath.Join(*data, "cache")); err != nil {
				failed.Store(true)
				log.Printf("%s: %v", root, err)
				return
			}
			log.Printf("%s: planned", root)
		})
	}
	running.Wait()
	if failed.Load() {
		return 1
	}
	return 0
}
