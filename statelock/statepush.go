package statelock

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// A callersPush is an attempt that may be a "state push" of the caller's own.
type callersPush struct{ *attempt }

// vet gives a "state push" of an unsaved state, which the tool itself advises, the checks of
// [Guard.Push]. It returns the state whose block the command's success lifts, or nil.
func (a callersPush) vet(ctx context.Context) (lifts *journal.Unsaved, err error) {
	data, err := a.pushedState(ctx)
	if data == nil {
		return nil, err
	}
	pending, err := a.call.state.AllUnsaved()
	at := slices.IndexFunc(pending, func(u journal.Unsaved) bool { return !u.IsStray() && isCopyOf(u, data) })
	isPending := at >= 0
	if !isPending && !a.call.state.WasResolved(data) {
		return nil, journalError(err)
	}
	var unsaved journal.Unsaved // zero for one that was set aside, which is no less of a danger
	if isPending {
		unsaved = pending[at]
	}
	concerns := !isPending || a.mayBeBlockedBy(unsaved.Leftover)
	switch {
	case a.inv.Bool("force", false):
		_, _ = a.call.compare(ctx, a.site, data) // to keep what it replaces, if that can be read
	case !concerns:
		why := because("this file is the state of " + unsaved.Origin.Target.Name + ", not of " + a.target.Name)
		return nil, a.call.blocked(ctx, unsaved, why, nil)
	default:
		err = a.pushAsSuccessor(ctx, unsaved, data)
	}
	if err != nil || !isPending || !concerns || a.call.resolving {
		return nil, err
	}
	_, err = a.call.copyAside(unsaved) // what is pushed may be an edit of it
	return &unsaved, err
}

// isCopyOf also knows one that was reformatted or renumbered. The serial says nothing: any next state has it.
func isCopyOf(unsaved journal.Unsaved, data []byte) bool {
	kept, _ := unsaved.Read() // it may have been only printed
	ours, err := statefile.Parse(kept)
	pushed, _ := statefile.Parse(data)
	isReadable := err == nil && ours.Encrypted == ""
	return unsaved.Has(data) || isReadable && ours.Lineage == pushed.Lineage && len(statefile.Compare(ours, pushed)) == 0
}

// pushedState returns the file of a "state push", or nil for another command or one that cannot be read here.
func (a callersPush) pushedState(ctx context.Context) ([]byte, error) {
	switch file := backend.PushedFile(a.inv); {
	case a.purpose == checkedPush:
		return nil, nil
	case file == "-":
		err := a.replayStdin(ctx)
		return a.call.stdin, err
	case file == "" || a.inv.IsStream(file) || a.tool == "":
		return nil, nil
	default:
		data, _ := os.ReadFile(tf.Resolve(a.inv.Dir, file)) // the tool reports it
		return data, nil
	}
}

// pushAsSuccessor makes the command push the state with the serial that follows the backend's. With
// its own, which each failed save has raised, the tool would let it replace a later apply.
func (a callersPush) pushAsSuccessor(ctx context.Context, unsaved journal.Unsaved, data []byte) error {
	both, err := a.call.compare(ctx, a.site, data)
	if failed := new(Error); errors.As(err, &failed) {
		return a.call.blocked(ctx, unsaved, append(because("its push could not be checked"), failed.why...), failed.Err)
	} else if err != nil {
		return err
	}
	// The command names its target itself. As with the plain tool it runs, if the backend loses nothing by it.
	_, why := doubts(unsaved, a.target, both, Confirmation{To: a.target.Name})
	losesNothing := len(both.differences) > 0 && !both.differences[0].InBackend // losses come first
	onlyAdds := losesNothing && both.theirs.Serial < both.ours.Serial
	if why != nil && !onlyAdds {
		why = because("this push could undo another run's work, and needs -force for that").and(why[0].fact)
		return a.call.blocked(ctx, unsaved, why, nil)
	}
	successor, err := statefile.Successor(both.ours.data, both.theirs.Revision)
	if err != nil {
		return fmt.Errorf("statelock: %w", err)
	}
	// RunFunc's command cannot be changed. The tool takes no option after the file, and will say so.
	if operands := a.inv.Operands(); a.first != nil && a.first.Args[len(a.first.Args)-1] == operands[1] {
		a.first.Args = append(slices.Clone(a.first.Args[:len(a.first.Args)-1]), "-")
		a.first.Stdin, a.hasOwnStdin = bytes.NewReader(successor), true
	}
	return nil
}

// replayStdin gives each start of "state push -" the same input, so that it can be started again
// after a release.
func (a callersPush) replayStdin(ctx context.Context) error {
	if a.first == nil || a.first.Stdin == nil {
		return nil
	}
	if a.call.stdin == nil {
		stdin := a.first.Stdin
		data, err := pace.Call(ctx, func() ([]byte, error) { return io.ReadAll(stdin) })
		if a.call.stdin = data; err != nil && ctx.Err() != nil {
			return a.call.notStarted(ctx, ctx.Err())
		} else if err != nil {
			return fmt.Errorf("statelock: reading the state to push: %w", err)
		}
	}
	a.first.Stdin, a.hasOwnStdin = bytes.NewReader(a.call.stdin), true
	return nil
}

// withoutFallback makes an error before the start a refusal, if the command's input has been used up. A caller
// that would run the command unguarded then knows that it cannot.
func (c *call) withoutFallback(err error) error {
	if c.stdin == nil || errors.As(err, new(*Error)) {
		return err
	}
	return &Error{Err: err, why: because(err.Error() + "; push the state from a file, which needs no journal")}
}
