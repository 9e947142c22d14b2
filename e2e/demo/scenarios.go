package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const outage = 5 * time.Second

// A scenario prepares a failure; the job then runs on what that left.
type scenario struct {
	title   string
	roots   []string
	prepare func(context.Context, *trial) error
}

var scenarios = []scenario{
	{"git killed during checkout, then used again", allRoots[:1], killDuringCheckout},
	{"8 parallel inits and plans, cold cache, no lock file", allRoots, nil},
	{"the registry answers 503 for " + outage.String(), allRoots, breakRegistry},
	{"runner killed during plan, state left locked", allRoots[:1], killDuringPlan},
}

func killDuringCheckout(ctx context.Context, t *trial) error {
	gate, err := testkit.NewGate(t.dir)
	if err != nil {
		return err
	}
	defer gate.Close()
	if err := t.origin.OnCheckout(gate.Script()); err != nil {
		return err
	}
	return t.killWhen(ctx, gate.Await)
}

func breakRegistry(_ context.Context, t *trial) error {
	firstRequest := sync.OnceValue(time.Now)
	t.Registry.SetFaults(func(registry.Request) registry.Fault {
		if time.Since(firstRequest()) < outage {
			return registry.Fault{Status: http.StatusServiceUnavailable}
		}
		return registry.Fault{}
	})
	return nil
}

func killDuringPlan(ctx context.Context, t *trial) error {
	stalled, _ := t.Backend.StallHolder(t.state(t.roots[0]))
	journal := filepath.Join(t.dir, "data", "journal")
	return t.killWhen(ctx, func(ctx context.Context) error {
		select {
		case <-stalled:
			if _, err := os.Stat(journal); err == nil { // the plain runner has none
				return tfrig.AwaitHeld(ctx, journal)
			}
			return nil
		case <-ctx.Done():
			return errors.New("the plan never took the state lock")
		}
	})
}
