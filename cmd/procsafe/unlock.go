package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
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
	details: "It needs the backend's credentials, and unless a run was refused for that lock, the root module's\n" +
		"directory. It refuses if the state has another lock or none, and if the holder is seen to be alive.\n" +
		"One on another machine cannot be seen: make sure that it has ended. On s3 and http it needs\n" + allowRacyVariable + "=1.",
	example: "procsafe unlock 90173609-99d8-6271-ca9d-152dbb1eb50f",
	define: func(flags *flag.FlagSet) action {
		tool := defineToolFlags(flags)
		return func(ctx context.Context, operands []string, stderr screen) (report, error) {
			return unlock(ctx, strings.TrimSpace(operands[0]), tool, stderr)
		}
	},
}

type unlockReport struct {
	State                string   `json:"state"`
	Name                 string   `json:"name"`
	Lock                 lockJSON `json:"lock"`
	Released             bool     `json:"released"`
	StateMayBeIncomplete bool     `json:"state_may_be_incomplete"`
}

func (r unlockReport) print(s screen) {
	s.line("Released lock ", r.Lock.ID, " on ", r.Name, ".")
	if r.StateMayBeIncomplete {
		s.line("It may have been that of an unfinished apply: the state can lack resources that exist.")
	}
}

func unlock(ctx context.Context, id string, flags *toolFlags, stderr screen) (report, error) {
	warmStore()
	// A lock that was refused is released on the state that it was met on.
	state, wasRefused := refusedState(ctx, id)
	refused := statelock.Refusal{Lock: statelock.Info{ID: id}}
	if wasRefused {
		refused = *state.Refused
	}
	if !refused.Recorded {
		derived, _ := flags.workspace().StateKey() // the directory's own stands in
		state.Key = cmp.Or(setting(stateVariable), state.Key, derived)
	}
	if state.Key == "" {
		named := commandLine{variables: []string{stateVariable + "=NAME"}, args: []string{"unlock", id}}.String()
		return nil, withWays(errors.New("which state this directory uses is not known"), way{"Name it, as for its runs:", named})
	}
	tool, err := flags.find(ctx, refused.Tool)
	racy, racyErr := isSet(allowRacyVariable)
	if err = errors.Join(err, racyErr); err != nil {
		return nil, err
	}
	opts := statelock.Options{Tool: tool, Policy: statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: id, AllowRacy: racy}}
	lock, ws := statelock.Info{ID: id}, flags.workspace()
	cluster, err := usePods(&opts, whereRefused(refused, ws), stderr)
	if cluster != nil { // no tool will look for the state, or at the lock
		ws = whereRefused(refused, ws)
		lock, err = cluster.Holder(ctx, id)
	}
	if errors.Is(err, statelock.ErrNotHeld) {
		return nil, withWays(err, seeStatus())
	} else if err != nil {
		without := way{"To release it with no look at the holder's pod:", "unset " + podsVariable + " && " + procsafeLine("unlock", id)}
		return nil, withWays(err, without)
	}
	guard, err := guardWith(opts, stderr)
	if err != nil {
		return nil, err
	}
	done, err := guard.Unlock(ctx, state.Key, lock, ws)
	stderr.toolOutputOf(err)
	switch {
	case err == nil:
		return unlockReport{state.Key, cmp.Or(state.Name, state.Key), lockOf(done.Lock), done.Unlocked, done.StateMayBeIncomplete}, nil
	case errors.Is(err, statelock.ErrLocked):
		return nil, withWays(err, unlockWay(id))
	case errors.Is(err, statelock.ErrWrongDirectory):
		return nil, refusal{err, append([]way{seeStatus()}, afterInit(tool, state.Key, refused.Workspace, unlockLine(refused))...)}
	}
	return nil, withWays(err, seeStatus())
}

// whereRefused returns a command on the state on which a lock was refused, or here if it never was.
func whereRefused(r statelock.Refusal, here statelock.Workspace) statelock.Workspace {
	if r.Dir != "" {
		here.Dir, here.Env = r.Dir, append(os.Environ(), "TF_DATA_DIR="+r.DataDir, "TF_WORKSPACE="+r.Workspace)
	}
	return here
}

// refusedState finds the state on which the lock was refused last. It leaves out the store, which
// could keep it waiting.
func refusedState(ctx context.Context, id string) (last statelock.State, found bool) {
	runner, err := openRunner(tfrun.Options{})
	if err != nil {
		return last, false
	}
	states, _ := runner.Guard().States(ctx) // what cannot be read is not found
	for _, state := range states {
		if state.Refused != nil && state.Refused.Lock.ID == id && (!found || state.Refused.Time.After(last.Refused.Time)) {
			last, found = state, true
		}
	}
	return last, found
}

// unlockWay returns the command that releases a refused lock, if there is one.
func unlockWay(id string) way {
	state, found := refusedState(context.Background(), id)
	if !found || !state.Refused.Releasable {
		return seeStatus()
	}
	return way{unlockAdvice(*state.Refused), unlockLine(*state.Refused)}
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
	line, options := commandLine{args: []string{"unlock", r.Lock.ID}}, toolOption(r.Tool)
	switch {
	case isPortable(): // another machine has no record of the refusal
		line.variables = []string{"TF_WORKSPACE=" + r.Workspace}
		here, _ := os.Getwd() // then no directory is named
		if below, err := filepath.Rel(here, r.Dir); err == nil && filepath.IsLocal(below) && below != "." {
			line.dir = below
		}
		if key := setting(stateVariable); key != "" {
			line.variables = append(line.variables, stateVariable+"="+key)
		}
		if name := filepath.Base(r.Tool); options == nil && strings.HasPrefix(name, "tofu") { // with both installed, terraform comes first
			options = []string{"-tool", "tofu"}
		}
	case !r.Recorded:
		line.dir, line.variables = r.Dir, []string{"TF_DATA_DIR=" + r.DataDir, "TF_WORKSPACE=" + r.Workspace}
	}
	if r.Racy {
		line.variables = append(line.variables, allowRacyVariable+"=1")
	}
	if line.args = append(line.args, options...); strings.HasPrefix(r.Lock.ID, "-") {
		line.args = slices.Concat([]string{"unlock"}, options, []string{"--", r.Lock.ID})
	}
	return line.String()
}
