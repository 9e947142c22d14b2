package statelock

// This file handles a "state push" of the caller's own.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// vetPush gives a "state push" of an unsaved state, which the tool itself advises, the checks of
// [Guard.Push]. It returns the state whose block the command's success lifts, or nil.
func (c *call) vetPush(ctx context.Context, a *attempt) (*journal.Unsaved, error) {
	unsaved, err := c.pushedUnsaved(ctx, a.launch)
	if unsaved == nil {
		return nil, err
	}
	concerns := c.mayConcern(a, unsaved.State, unsaved.Origin)
	if a.inv.Bool("force", false) {
		_, _ = c.compare(ctx, a.site, *unsaved, &PushReport{}) // to keep what it replaces, if that can be read
	} else if !concerns {
		return nil, c.blocked(ctx, *unsaved, because("this file is the state of "+unsaved.Origin.Target.Name+", not of "+a.target.Name, ""), nil)
	} else if err := c.pushAsSuccessor(ctx, a, *unsaved); err != nil {
		return nil, err
	}
	if c.resolving || !concerns {
		return nil, nil //nolint:nilnil // Resolve lifts it, or it is still unsaved
	}
	return unsaved, nil
}

// pushedUnsaved returns the unsaved state that the command pushes, or nil.
func (c *call) pushedUnsaved(ctx context.Context, l *launch) (*journal.Unsaved, error) {
	file := backend.PushedFile(l.inv)
	if file == "" || l.first == nil || l.inv.IsStream(file) {
		return nil, nil //nolint:nilnil // it pushes none that can be read here
	}
	pending, err := c.allUnsaved()
	if len(pending) == 0 {
		return nil, journalError(err)
	}
	if err := c.replayStdin(ctx, l); err != nil {
		return nil, err
	}
	data := c.stdin
	if file != "-" {
		data, _ = os.ReadFile(tfcli.Resolve(l.inv.Dir, file)) // the tool reports it
	}
	if at := slices.IndexFunc(pending, func(u journal.Unsaved) bool { return !u.IsStray() && u.Has(data) }); at >= 0 {
		return &pending[at], nil
	}
	return nil, journalError(err)
}

// pushAsSuccessor makes the command push the state with the serial that follows the backend's. With
// its own, which each failed save has raised, the tool would let it replace a later apply.
func (c *call) pushAsSuccessor(ctx context.Context, a *attempt, unsaved journal.Unsaved) error {
	both, err := c.compare(ctx, a.site, unsaved, &PushReport{})
	if failed := new(Error); errors.As(err, &failed) {
		return c.blocked(ctx, unsaved, append(because("its push could not be checked", ""), failed.why...), failed.Err)
	} else if err != nil {
		return err
	}
	// The command names its target itself. With no base on record, it runs if it loses nothing.
	_, why := doubts(unsaved, a.target, both, Confirmation{To: a.target.Name})
	onlyAdds := len(both.differences) > 0 && both.differences[0].Side == statefile.OnlyOurs && both.theirs.Serial < both.ours.Serial
	if why != nil && (unsaved.Sure && unsaved.Origin.Base != nil || !onlyAdds) {
		return c.blocked(ctx, unsaved, reasons{{fact: "this push could undo another run's work"}, {why[0].fact, "Guard.Push shows the differences"}}, nil)
	}
	successor, err := statefile.Successor(both.ours.data, both.theirs.Revision)
	if err != nil {
		return fmt.Errorf("statelock: %w", err)
	}
	args := slices.Clone(a.first.Args)
	if args[len(args)-1] != backend.PushedFile(a.inv) {
		return nil // the tool takes no option after the file, and will say so
	}
	args[len(args)-1] = "-"
	a.first.Args, a.first.Stdin, a.hasOwnStdin = args, bytes.NewReader(successor), true
	return nil
}

// replayStdin gives each start of "state push -" the same input, so that it can be started again
// after a release.
func (c *call) replayStdin(ctx context.Context, l *launch) error {
	if backend.PushedFile(l.inv) != "-" || l.first == nil || l.first.Stdin == nil || l.hasOwnStdin {
		return nil
	}
	if c.stdin == nil {
		type result struct {
			data []byte
			err  error
		}
		read, stdin := make(chan result, 1), l.first.Stdin
		go func() {
			data, err := io.ReadAll(stdin)
			read <- result{data, err}
		}()
		select {
		case <-ctx.Done():
			return c.notStarted(ctx, ctx.Err())
		case all := <-read:
			if c.stdin = all.data; all.err != nil {
				return fmt.Errorf("statelock: reading the state to push: %w", all.err)
			}
		}
	}
	l.first.Stdin, l.hasOwnStdin = bytes.NewReader(c.stdin), true
	return nil
}
