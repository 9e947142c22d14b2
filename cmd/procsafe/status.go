package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

var statusCommand = command{
	name:    "status",
	summary: "Show what runs, what waits, and what needs a person",
	details: "For each refused lock, unsaved state and killed apply it prints the command to run next. It reads the\n" +
		"journal alone, so a lock that was released by other means shows until the state's next run.",
	example: "procsafe status -json",
	define:  func(*flag.FlagSet) action { return status },
}

type statusReport struct {
	Running []runJSON     `json:"running"`
	Refused []refusedJSON `json:"refused"`
	Unsaved []unsavedJSON `json:"unsaved"`
	Killed  []killedJSON  `json:"killed_applies"`
	States  []stateJSON   `json:"states"`
	Cache   cacheJSON     `json:"cache"`
}

type runJSON struct {
	Command  string    `json:"command"`
	Dir      string    `json:"dir"`
	Who      string    `json:"who"`
	State    string    `json:"state"`
	Since    time.Time `json:"since"`
	WaitsFor string    `json:"waits_for,omitempty"`
}

type lockJSON struct {
	ID        string    `json:"id"`
	Operation string    `json:"operation,omitempty"`
	Who       string    `json:"who,omitempty"`
	Created   time.Time `json:"created,omitzero"`
}

func lockOf(lock statelock.Info) lockJSON {
	return lockJSON{lock.ID, lock.Operation, lock.Who, lock.Created}
}

type refusedJSON struct {
	State  string    `json:"state"`
	Name   string    `json:"name"`
	Dir    string    `json:"dir"`
	Time   time.Time `json:"time"`
	Lock   lockJSON  `json:"lock"`
	Holder string    `json:"holder"`
	Reason string    `json:"reason"`
	Next   string    `json:"next,omitempty"`

	advice string
}

type unsavedJSON struct {
	ID    string    `json:"id"`
	State string    `json:"state"`
	Name  string    `json:"name"`
	Dir   string    `json:"dir"`
	Path  string    `json:"path"`
	Kept  time.Time `json:"kept"`
	Next  string    `json:"next"`
}

type stateJSON struct {
	State    string    `json:"state"`
	Name     string    `json:"name"`
	Dir      string    `json:"dir"`
	Command  string    `json:"last_command"`
	Ended    time.Time `json:"last_ended"`
	ExitCode int       `json:"last_exit_code"`
}

type cacheJSON struct {
	Bytes     byteSize `json:"bytes"`
	Providers int      `json:"providers"`
	Modules   int      `json:"modules"`
}

func status(ctx context.Context, _ []string, _ screen) (report, error) {
	runner, err := openSharedRunner(tfrun.Options{})
	if err != nil {
		return nil, err
	}
	r := &statusReport{
		Running: []runJSON{}, Refused: []refusedJSON{}, Unsaved: []unsavedJSON{}, Killed: []killedJSON{},
		States: []stateJSON{},
	}
	states, statesErr := runner.Guard().States(ctx)
	for _, state := range states {
		r.addState(state)
	}
	inits, initsErr := runner.Cache().Running(ctx)
	for _, init := range inits {
		r.addInit(init)
	}
	slices.SortStableFunc(r.Running, func(a, b runJSON) int { return a.Since.Compare(b.Since) })
	items, itemsErr := runner.Cache().List(ctx)
	for _, item := range items {
		r.Cache.Bytes += byteSize(item.Bytes)
		switch item.Kind {
		case cachedir.KindProvider:
			r.Cache.Providers++
		case cachedir.KindModule:
			r.Cache.Modules++
		case cachedir.KindEntry:
		}
	}
	return r, errors.Join(statesErr, initsErr, itemsErr)
}

func (r *statusReport) addState(state statelock.State) {
	for _, run := range state.Running {
		r.Running = append(r.Running, runJSON{Command: run.Command, Dir: run.Dir, Who: run.Who, State: state.Key, Since: run.Started})
	}
	dir := ""
	if last := state.LastRun; last != nil {
		r.States, dir = append(r.States, stateJSON{state.Key, state.Name, last.Dir, last.Command, last.Ended, last.ExitCode}), last.Dir
	}
	if kept := state.Refused; kept != nil {
		refused := refusedJSON{
			State: state.Key, Name: state.Name, Dir: kept.Dir, Time: kept.Time, Lock: lockOf(kept.Lock),
			Holder: kept.Holder.String(), Reason: kept.Reason,
		}
		if kept.Releasable {
			refused.advice, refused.Next = unlockAdvice(*kept), unlockLine(*kept)
		}
		r.Refused = append(r.Refused, refused)
	}
	for _, killed := range state.Killed {
		shown := killedOf(killed)
		shown.Next = showKilledLine(killed)
		r.Killed = append(r.Killed, shown)
	}
	for _, unsaved := range state.Unsaved {
		r.Unsaved = append(r.Unsaved, unsavedJSON{
			unsaved.ID, state.Key, state.Name, cmp.Or(unsaved.Dir, dir), unsaved.Path, unsaved.Kept, resolveLine(unsaved.ID),
		})
	}
}

// addInit completes the guard's record of an init, if it has one.
func (r *statusReport) addInit(init cachedir.RunningInit) {
	waitsFor := ""
	if init.Behind != "" {
		waitsFor = "the init in " + init.Behind
	}
	for i, run := range slices.Backward(r.Running) {
		if run.Command == "init" && run.WaitsFor == "" && sameFile(run.Dir, init.Dir) {
			r.Running[i].WaitsFor = waitsFor
			return
		}
	}
	r.Running = append(r.Running, runJSON{Command: "init", Dir: init.Dir, Who: init.Host, Since: init.Since, WaitsFor: waitsFor})
}

func (r *statusReport) print(s screen) {
	s.section("Running:", "Nothing is running.", []string{"SINCE", "COMMAND", "DIRECTORY", "WHO", "WAITS FOR"},
		rows(r.Running, func(run runJSON) []string {
			return []string{timestamp(run.Since), run.Command, run.Dir, run.Who, run.WaitsFor}
		}))
	s.line()
	s.section("Last runs:", "No run has ended yet.", []string{"STATE", "DIRECTORY", "COMMAND", "ENDED", "EXIT"},
		rows(r.States, func(state stateJSON) []string {
			exit := strconv.Itoa(state.ExitCode)
			if state.ExitCode < 0 {
				exit = "killed"
			}
			return []string{state.Name, state.Dir, state.Command, timestamp(state.Ended), exit}
		}))
	s.line()
	s.line(fmt.Sprintf("Cache: %s; providers: %d, modules: %d.", r.Cache.Bytes, r.Cache.Providers, r.Cache.Modules))
	s.line()
	s.section("Refused locks:", "No lock is known to be in the way.", []string{"STATE", "ID", "WHO", "HOLDER", "REFUSED"},
		rows(r.Refused, func(kept refusedJSON) []string {
			return []string{kept.Name, kept.Lock.ID, kept.Lock.Who, kept.Holder, timestamp(kept.Time)}
		}))
	for _, kept := range r.Refused {
		s.line()
		s.line(cmp.Or(kept.Lock.ID, kept.Name), ": ", kept.Reason)
		if kept.Next != "" {
			s.ways("", way{kept.advice, kept.Next})
		}
	}
	s.line()
	s.section("Unsaved states:", "No state is unsaved.", []string{"ID", "STATE", "DIRECTORY", "KEPT"},
		rows(r.Unsaved, func(unsaved unsavedJSON) []string {
			return []string{unsaved.ID, unsaved.Name, unsaved.Dir, timestamp(unsaved.Kept)}
		}))
	for _, unsaved := range r.Unsaved {
		s.line("  ", unsaved.Next)
	}
	if len(r.Killed) > 0 {
		s.line()
		s.line("Killed applies, whose resources the state may lack:")
		s.table([]string{"ID", "STATE", "DIRECTORY", "STARTED"}, rows(r.Killed, func(killed killedJSON) []string {
			return []string{killed.ID, killed.Name, killed.Dir, killed.Started}
		}))
	}
	for _, killed := range r.Killed {
		s.line("  ", killed.Next)
	}
}
