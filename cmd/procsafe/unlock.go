package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

var unlockCommand = command{
	name:     "unlock",
	operands: []string{"ID"},
	summary:  "Release the state lock with this ID, and no other",
	details: "Run it in the root module's directory, with the backend's credentials. It refuses if the state\n" +
		"has another lock or none, and if the holder is seen to be alive. A holder on another machine\n" +
		"cannot be seen: make sure that it has ended. On s3 and http it needs " + allowRacyVariable + "=1.",
	example: "procsafe unlock 90173609-99d8-6271-ca9d-152dbb1eb50f",
	define: func(flags *flag.FlagSet) action {
		tool := toolFlag(flags)
		return func(ctx context.Context, operands []string, stderr screen) (report, error) {
			return unlock(ctx, strings.TrimSpace(operands[0]), *tool, stderr)
		}
	},
}

func toolFlag(flags *flag.FlagSet) *string {
	return flags.String("tool", "", "terraform, tofu or a `path` (default: the one that last ran here)")
}

type unlockReport struct {
	State                string   `json:"state"`
	Lock                 lockJSON `json:"lock"`
	Released             bool     `json:"released"`
	StateMayBeIncomplete bool     `json:"state_may_be_incomplete"`
}

func (r unlockReport) print(s screen) {
	s.line("Released lock ", r.Lock.ID, " on ", r.State, ".")
	if r.StateMayBeIncomplete {
		s.line("It may have been that of an unfinished apply: the state can lack resources that exist.")
	}
}

func unlock(ctx context.Context, id, name string, stderr screen) (report, error) {
	tool, err := toolForDirectory(ctx, name)
	racy, racyErr := racyAllowed()
	if err = errors.Join(err, racyErr); err != nil {
		return nil, err
	}
	runner, err := openRunner(tfrun.Options{
		State:  statelock.Options{Tool: tool, Policy: statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: id, AllowRacy: racy}},
		Logger: slog.New(newNotices(stderr)),
	})
	if err != nil {
		return nil, err
	}
	// A lock that was refused here is released on the state that it was met on.
	ws, key := statelock.Workspace{Args: []string{"plan"}, Env: os.Environ()}, setting(stateVariable)
	if state, found := refusedState(ctx, runner.Guard(), id); found && sameFile(state.Refused.Dir, ".") {
		ws.Env = append(ws.Env, "TF_DATA_DIR="+state.Refused.DataDir, "TF_WORKSPACE="+state.Refused.Workspace)
		key = cmp.Or(key, state.Key)
	}
	if key == "" {
		if key, err = ws.StateKey(); err != nil {
			return nil, refusal{err, "Use the name that the state's runs have:", "export " + stateVariable + "=NAME"}
		}
	}
	done, err := runner.Guard().Unlock(ctx, key, statelock.Info{ID: id}, ws)
	if failed := new(statelock.Error); errors.As(err, &failed) {
		stderr.toolOutput(failed.Output)
	}
	switch {
	case err == nil:
		return unlockReport{key, lockOf(done.Lock), done.Unlocked, done.StateMayBeIncomplete}, nil
	case errors.Is(err, statelock.ErrLocked):
		return nil, lockRefusal(err, runner.Guard(), id)
	}
	return nil, refusal{err, "To see which locks were refused, and where:", commandLine{args: []string{"status"}}.String()}
}

// refusedState finds the state on which the lock was refused last.
func refusedState(ctx context.Context, guard *statelock.Guard, id string) (last statelock.State, found bool) {
	states, _ := guard.States(ctx) // what cannot be read is not found
	for _, state := range states {
		if state.Refused != nil && state.Refused.Lock.ID == id && (!found || state.Refused.Time.After(last.Refused.Time)) {
			last, found = state, true
		}
	}
	return last, found
}

// lockRefusal adds to err the command that releases the lock, if there is one.
func lockRefusal(err error, guard *statelock.Guard, id string) error {
	state, found := refusedState(context.Background(), guard, id)
	if !found || !state.Refused.Releasable {
		return refusal{err, "To see what is running:", commandLine{args: []string{"status"}}.String()}
	}
	return refusal{err, unlockAdvice(*state.Refused), unlockLine(*state.Refused)}
}

func unlockAdvice(r statelock.Refusal) string {
	switch r.Holder {
	case statelock.Alive:
		return "Wait for the holder. Only if it dies and leaves its lock:"
	case statelock.Gone:
		return "The holder has ended. To release its lock:"
	default:
		return "Once you are sure that the holder has ended:"
	}
}

func unlockLine(r statelock.Refusal) string {
	line := commandLine{dir: r.Dir, args: []string{"unlock", r.Lock.ID}}
	if r.Racy {
		line.variables = []string{allowRacyVariable + "=1"}
	}
	var options []string
	if usual, _ := findTool(filepath.Base(r.Tool), nil); r.Tool != "" && (setting(toolVariable) != "" || !sameFile(r.Tool, usual)) {
		options = []string{"-tool", r.Tool}
	}
	if line.args = append(line.args, options...); strings.HasPrefix(r.Lock.ID, "-") {
		line.args = slices.Concat([]string{"unlock"}, options, []string{"--", r.Lock.ID})
	}
	return line.String()
}
