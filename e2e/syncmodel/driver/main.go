// Driver makes one Sync for the seeded model, and prints the outcome as JSON. SIGTERM cancels its context.
//
// It is one file that imports only public packages, so that it builds against any release.
//
//	driver DIR OPTIONS SOURCE    # the last two are JSON objects of gitguard's fields
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/gitguard"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: driver DIR OPTIONS SOURCE")
	}
	options := gitguard.Options{Logger: slog.Default()}
	var source gitguard.Source
	err := errors.Join(json.Unmarshal([]byte(os.Args[2]), &options), json.Unmarshal([]byte(os.Args[3]), &source))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	var outcome struct {
		Commit, Error          string
		LocalChanges, Conflict bool
	}
	repo, err := gitguard.Open(os.Args[1], options)
	if err == nil {
		outcome.Commit, err = repo.Sync(ctx, source)
	}
	if err != nil {
		outcome.Error = err.Error()
		outcome.LocalChanges = errors.Is(err, gitguard.ErrLocalChanges)
		outcome.Conflict = errors.Is(err, gitguard.ErrConflict)
	}
	if failed := (*gitguard.Error)(nil); errors.As(err, &failed) {
		log.Print(failed.Stderr)
	}
	if err := json.NewEncoder(os.Stdout).Encode(outcome); err != nil {
		log.Print(err)
	}
}
