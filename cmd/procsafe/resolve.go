package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/procsafe/procsafe/statelock"
)

var resolveCommand = command{
	name:     "resolve",
	operands: []string{"[ID]"},
	summary:  "Deal with a state that a run could not save, or the resources of a killed apply",
	details: "Without an ID it takes this directory's. Without a flag it changes nothing. -push writes to the\n" +
		"backend and workspace of the run that failed, and only if nothing has written there since; else it\n" +
		"shows what differs. It needs the backend's credentials. Every version is kept in the folder\n" +
		"set-aside of " + dirVariable + ". Delete them there when you are done: they can hold secrets.\n\n" +
		"For a killed apply, -imports prints import blocks. An apply that has them ends the block.",
	example: "procsafe resolve 3f9a01c27be4 -push",
	define: func(flags *flag.FlagSet) action {
		r := &resolution{toolFlags: defineToolFlags(flags)}
		flags.BoolVar(&r.push, "push", false, "make it the backend's state")
		flags.Func("serial", "with -push: replace the backend's state of this `serial`, whatever it has", func(text string) error {
			serial, err := strconv.ParseUint(text, 10, 64)
			r.confirmed.Serial = &serial
			return err
		})
		flags.StringVar(&r.confirmed.To, "to", "", "with -push: the `name` of the state, where the journal lacks it")
		flags.BoolVar(&r.setAside, "set-aside", false, "let runs go on without it")
		flags.BoolVar(&r.imports, "imports", false,
			"print an import block for each resource that a killed apply created and the state lacks")
		flags.BoolVar(&r.dismiss, "dismiss", false, "forget a killed apply's resources")
		return r.run
	},
}

// maxDifferences keeps a refusal on the screen. -json has them all.
const maxDifferences = 20

// A resolution is one call of resolve.
type resolution struct {
	*toolFlags
	push, setAside, imports, dismiss bool
	confirmed                        statelock.Confirmation

	stderr screen
}

type resolveReport struct {
	State   string        `json:"state"`
	Unsaved []unsavedFile `json:"unsaved"`
	Next    []string      `json:"next,omitempty"`
}

type unsavedFile struct {
	ID          string           `json:"id"`
	Name        string           `json:"name"`
	Path        string           `json:"path"` // "" if the tool could only print it
	Serial      uint64           `json:"serial"`
	Lineage     string           `json:"lineage"`
	Resources   []string         `json:"resources"`
	Encrypted   bool             `json:"encrypted"`
	Differences []differenceJSON `json:"differences,omitempty"`
	Pushed      bool             `json:"pushed"`
	Resolved    bool             `json:"resolved"`

	key     string
	unsaved statelock.Unsaved
}

type differenceJSON struct {
	Address   string `json:"address"`
	InBackend bool   `json:"in_backend"`
	InUnsaved bool   `json:"in_unsaved"`
}

func resolveLine(id string, options ...string) string {
	return commandLine{args: slices.Concat([]string{"resolve", id}, options)}.String()
}

func (r *resolution) run(ctx context.Context, operands []string, stderr screen) (report, error) {
	r.stderr = stderr
	actions := slices.DeleteFunc([]bool{r.push, r.setAside, r.imports, r.dismiss}, func(given bool) bool { return !given })
	isConfirmed := r.confirmed.Serial != nil || r.confirmed.To != ""
	if len(actions) > 1 || isConfirmed && !r.push {
		err := errors.New("give one of -push, -set-aside, -imports and -dismiss; -serial and -to go with -push")
		return nil, usageError{err, "resolve"}
	}
	guard, err := guardWith(statelock.Options{}, stderr)
	if err != nil {
		return nil, err
	}
	states, err := guard.States(ctx)
	found, anyUnsaved := r.chooseUnsaved(states, operands)
	killed, anyKilled := r.chooseKilled(states, operands)
	aboutKilled, aboutUnsaved, hasID := r.imports || r.dismiss, r.push || r.setAside, len(operands) > 0
	// What could not be read may be what is missing.
	notFound := func(what error) (report, error) { return nil, withWays(cmp.Or(err, what), seeStatus()) }
	switch {
	case len(found.Unsaved) > 0 && aboutUnsaved:
		return found, r.resolveUnsaved(ctx, guard, found.Unsaved)
	case len(found.Unsaved) > 0 && !aboutKilled:
		found.Next = r.choices(found.Unsaved)
	case len(killed) > 0 && !aboutUnsaved:
		return r.resolveKilled(ctx, guard, killed)

	// Nothing was found. That is a success only if the person cannot have meant something else.
	case aboutKilled && (err != nil || anyKilled || hasID):
		return notFound(errors.New("no killed apply has that ID, or is known to be this directory's"))
	case aboutKilled:
		return &killedReport{Applies: []killedJSON{}}, nil
	case hasID:
		return notFound(fmt.Errorf("nothing unsaved has the ID %.40q; it may have been resolved", operands[0]))
	case aboutUnsaved && anyUnsaved:
		return nil, withWays(errors.New("nothing unsaved is known to be this directory's"), seeStatus())
	case anyUnsaved || anyKilled:
		found.Next = []string{seeStatus().line}
	}
	return found, err
}

// resolveUnsaved stops at the first failure, since a later state builds on the earlier.
func (r *resolution) resolveUnsaved(ctx context.Context, guard *statelock.Guard, files []unsavedFile) (err error) {
	for i := 0; i < len(files) && err == nil; i++ {
		if file := &files[i]; r.push {
			err = r.pushState(ctx, file)
		} else {
			file.Path, err = guard.SetAside(ctx, file.ID)
			file.Resolved = err == nil
		}
	}
	return err
}

// choices returns the commands that a person can choose from.
func (r *resolution) choices(files []unsavedFile) (lines []string) {
	for _, file := range files {
		if file.Path != "" {
			lines = append(lines, r.pushLine(file.unsaved, r.confirmed))
		}
		lines = append(lines, resolveLine(file.ID, "-set-aside"))
	}
	return lines
}

// chooseUnsaved finds those with the ID, or else those of this directory's state, or else the one that a
// run here has left. That may be another state's, which a push finds out, and -set-aside would not.
func (r *resolution) chooseUnsaved(states []statelock.State, operands []string) (found *resolveReport, anyAtAll bool) {
	var all []unsavedFile
	for _, state := range states {
		for _, unsaved := range state.Unsaved {
			all = append(all, unsavedFile{ID: unsaved.ID, Name: state.Name, Path: unsaved.Path, key: state.Key, unsaved: unsaved})
		}
	}
	those := func(match func(unsavedFile) bool) []unsavedFile {
		return slices.DeleteFunc(append([]unsavedFile{}, all...), func(file unsavedFile) bool { return !match(file) })
	}
	here := statelock.Workspace{Args: []string{"plan"}}
	key, _ := here.StateKey() // the directory's own stands in
	found = &resolveReport{State: cmp.Or(setting(stateVariable), key, here.UnknownStateKey())}
	found.Unsaved = those(func(file unsavedFile) bool { return file.key == found.State })
	if leftHere := those(func(file unsavedFile) bool { return sameFile(file.unsaved.Dir, ".") }); len(operands) > 0 {
		found.Unsaved = those(func(file unsavedFile) bool { return file.ID == operands[0] })
	} else if len(found.Unsaved) == 0 && len(leftHere) == 1 && !r.setAside {
		found.Unsaved = leftHere
	}
	for i := range found.Unsaved {
		file := &found.Unsaved[i]
		contents, _ := file.unsaved.Read() // -push reports it
		file.Serial, file.Lineage, file.Encrypted = contents.Serial, contents.Lineage, contents.Encrypted
		file.Resources, found.State = append([]string{}, contents.Resources...), file.key
	}
	return found, len(all) > 0
}

func (r *resolution) pushLine(unsaved statelock.Unsaved, confirmed statelock.Confirmation) string {
	options := []string{"-push"}
	if confirmed.Serial != nil {
		options = append(options, "-serial", fmt.Sprint(*confirmed.Serial))
	}
	if confirmed.To != "" {
		options = append(options, "-to", confirmed.To)
	}
	return resolveLine(unsaved.ID, append(options, r.options(unsaved.Tool)...)...)
}

func (r *resolution) pushState(ctx context.Context, file *unsavedFile) error {
	tool, err := r.find(ctx, file.unsaved.Tool)
	policy, policyErr := policyFromEnvironment()
	if err = errors.Join(err, policyErr); err != nil {
		return err
	}
	guard, err := guardWith(statelock.Options{Tool: tool, Policy: policy}, r.stderr)
	if err != nil {
		return err
	}
	done, err := guard.Push(ctx, file.ID, r.workspace(), r.confirmed)
	file.Path, file.Name = cmp.Or(done.Copy, file.Path), cmp.Or(done.Name, file.Name)
	file.Pushed, file.Resolved = done.Pushed, err == nil
	for _, difference := range done.Differences {
		file.Differences = append(file.Differences, differenceJSON(difference))
	}
	r.stderr.toolOutputOf(err)
	again := r.pushLine(file.unsaved, r.confirmed)
	giveUp := way{"To go on without it; the next apply may then create its resources again:", resolveLine(file.ID, "-set-aside")}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, statelock.ErrLocked):
		return withWays(err, unlockWay(done.Run.Lock.ID))
	case errors.Is(err, statelock.ErrWrongDirectory):
		return refusal{err, append(afterInit(tool, file.key, file.unsaved.Workspace, again), giveUp)}
	case errors.Is(err, statelock.ErrPushRefused) && done.Needs == nil:
		return withWays(err, giveUp)
	case errors.Is(err, statelock.ErrPushRefused):
		confirm := way{"If this is the state that " + done.Name + " should have:", r.pushLine(file.unsaved, *done.Needs)}
		return refusal{errors.Join(err, describeDifferences(done)), []way{confirm, giveUp}}
	}
	return refusal{err, []way{{"Once the backend works, with its credentials:", again}, giveUp}}
}

// afterInit offers line in a new checkout, if an init with no options leads to the state of this key.
func afterInit(tool, key, workspace, line string) []way {
	init := statelock.Workspace{Args: []string{"init"}, Env: append(os.Environ(), "TF_WORKSPACE="+workspace)}
	if configured, _ := init.StateKey(); configured != key || isInitialised() {
		return nil
	}
	command := shellWord(tool) + " init"
	if name := filepath.Base(tool); toolName.MatchString(name) && isUsualTool(tool) {
		command = procsafeLine(name, "init")
	}
	return []way{{"In this new checkout:", command + " && " + line}}
}

func isInitialised() bool {
	_, err := os.Stat(filepath.Join(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform"), "terraform.tfstate"))
	return err == nil
}

func describeDifferences(done statelock.PushReport) error {
	var lines []error
	for _, d := range done.Differences[:min(len(done.Differences), maxDifferences)] {
		how := "differs, and a push replaces the backend's"
		if !d.InUnsaved {
			how = "is only in the backend, and a push drops it"
		} else if !d.InBackend {
			how = "is only in the unsaved state"
		}
		lines = append(lines, fmt.Errorf("- %s %s", d.Address, how))
	}
	if more := len(done.Differences) - maxDifferences; more > 0 {
		lines = append(lines, fmt.Errorf("- and %d more, which -json lists", more))
	}
	if done.BackendCopy != "" {
		lines = append(lines, fmt.Errorf("the backend's state is kept as %s", done.BackendCopy))
	}
	return errors.Join(lines...)
}

func (r *resolveReport) print(s screen) {
	header := []string{"ID", "STATE", "SERIAL", "RESOURCES", "PUSHED", "RESOLVED", "COPY"}
	s.section("", "This directory's state has nothing unsaved.", header, rows(r.Unsaved, func(f unsavedFile) []string {
		resources := fmt.Sprint(len(f.Resources))
		if f.Encrypted {
			resources = "encrypted"
		}
		return []string{f.ID, f.Name, fmt.Sprint(f.Serial), resources, yesOrNo(f.Pushed), yesOrNo(f.Resolved), f.Path}
	}))
	for i, next := range r.Next {
		s.line([]string{"Next:", "Or:"}[min(i, 1)])
		s.line("  ", next)
	}
}
