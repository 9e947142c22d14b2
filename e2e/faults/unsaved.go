package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/statelock"
)

const erroredState = "errored.tfstate"

// refuseSaves makes every apply of a trial end with a state that it cannot save.
func (b *backend) refuseSaves(l *lab) (stop func()) {
	b.reset(l)
	b.saveFailed.Store(false)
	return b.Inject(stateKey, httpbackend.Fault{
		Op: httpbackend.Save, Status: http.StatusForbidden, Before: func(context.Context) { b.saveFailed.Store(true) },
	})
}

// failingApply succeeds if the Guard reports the unsaved state.
func (b *backend) failingApply() step {
	return refused(step{call: func(ctx context.Context, s site) (string, error) {
		return guardedRun(ctx, s, auto, "apply", "-auto-approve")
	}}, statelock.ErrUnsavedState)
}

// blockedIfUnsaved is a plan, which would create the resources again if an apply
// had made them and not saved that. It must then be refused.
func (b *backend) blockedIfUnsaved() step {
	return step{
		call: func(ctx context.Context, s site) (string, error) {
			output, err := guardedRun(ctx, s, auto, "plan")
			if errors.Is(err, statelock.ErrUnsavedState) || errors.Is(err, statelock.ErrLocked) {
				return refusal, nil
			}
			return output, err
		},
		holds: func(_ *lab, result string) error {
			if result != refusal && b.saveFailed.Load() {
				return errors.New("a plan ran, though the last apply could not save its state")
			}
			return nil
		},
	}
}

// leaveUnsaved leaves the only copy of a state in the journal, as after a forced Sync.
func (b *backend) leaveUnsaved(l *lab) {
	defer b.refuseSaves(l)()
	must(b.failingApply().call(context.Background(), l.site))
	b.unsaved = must(readEntry(l.volume(rootDir, erroredState)))
	mustDo(os.Remove(l.volume(rootDir, erroredState)))
}

// resolve moves the unsaved state to a person's archive.
func (b *backend) resolve() step {
	return step{
		durable: true,
		call: func(ctx context.Context, s site) (string, error) {
			guard, err := statelock.Open(s.volume(journalDir), statelock.Options{})
			if err != nil {
				return "", err
			}
			return "", guard.Resolve(ctx, stateKey, func(_ context.Context, path string) error {
				state, err := os.ReadFile(path)
				if err != nil {
					return err
				}
				return os.WriteFile(s.safe("archive"), state, 0o600)
			})
		},
		holds: func(l *lab, _ string) error {
			if copies := journalCopies(l); len(copies) > 0 {
				return fmt.Errorf("%s still blocks runs", copies[0])
			}
			return tree{"archive": b.unsaved}.isIn(l.safe())
		},
	}
}

func (b *backend) unsavedIsKept(l *lab) error {
	for _, path := range append(journalCopies(l), l.safe("archive")) {
		if state, _ := readEntry(path); state == b.unsaved {
			return nil
		}
	}
	return errors.New("the unsaved state is in neither the journal nor the archive")
}

func journalCopies(l *lab) []string {
	return must(filepath.Glob(l.volume(journalDir, "states/*/errored-*.tfstate")))
}

// both makes two calls, and has the postcondition of each.
func both(first, second step) step {
	return step{
		call: func(ctx context.Context, s site) (string, error) {
			if _, err := first.call(ctx, s); err != nil {
				return "", err
			}
			return second.call(ctx, s)
		},
		holds: func(l *lab, result string) error { return errors.Join(first.holds(l, ""), second.holds(l, result)) },
	}
}
