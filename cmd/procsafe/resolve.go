package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

var resolveCommand = command{
	name:    "resolve",
	summary: "Show a state that a run could not save, and push it or set it aside",
	details: "Run it in the root module's directory. Without a flag it changes nothing. -push refuses if the\n" +
		"backend's state seems to have been written since. Either way, every version is kept in the\n" +
		"folder set-aside of " + dirVariable + ". Delete them there when you are done: they can hold secrets.",
	example: "procsafe resolve -push",
	define: func(flags *flag.FlagSet) action {
		r := &resolution{toolName: toolFlag(flags)}
		flags.BoolVar(&r.push, "push", false, "make it the backend's state")
		flags.BoolVar(&r.force, "force", false, "with -push: whatever the backend has")
		flags.BoolVar(&r.setAside, "set-aside", false, "let runs go on without it")
		return r.run
	},
}

// A resolution is one call of resolve.
type resolution struct {
	push, force, setAside bool
	toolName              *string

	runner *tfrun.Runner
	key    string
	stderr screen
}

type resolveReport struct {
	State   string        `json:"state"`
	Unsaved []unsavedFile `json:"unsaved"`
	Next    []string      `json:"next,omitempty"`
}

type unsavedFile struct {
	Path string `json:"path"` // "" if the tool could only print it
	stateSummary
	Pushed   bool `json:"pushed"`
	Resolved bool `json:"resolved"`
}

// resolveLine leaves out what is "".
func resolveLine(dir, key string, options ...string) string {
	line := commandLine{dir: dir, args: append([]string{"resolve"}, options...)}
	if key != "" {
		line.variables = []string{stateVariable + "=" + key}
	}
	for _, name := range []string{"TF_WORKSPACE", "TF_DATA_DIR"} {
		if value := os.Getenv(name); value != "" {
			line.variables = append(line.variables, name+"="+value)
		}
	}
	return line.String()
}

func (r *resolution) line(options ...string) string {
	if *r.toolName != "" {
		options = append(options, "-tool", *r.toolName)
	}
	return resolveLine(workingDir(), setting(stateVariable), options...)
}

func (r *resolution) run(ctx context.Context, _ []string, stderr screen) (report, error) {
	if r.push && r.setAside || r.force && !r.push {
		return nil, usageError{errors.New("give -push, -push -force or -set-aside"), "resolve"}
	}
	policy, err := policyFromEnvironment()
	if err != nil {
		return nil, err
	}
	if r.runner, err = openRunner(tfrun.Options{State: statelock.Options{Policy: policy}, Logger: slog.New(newNotices(stderr))}); err != nil {
		return nil, err
	}
	if r.key, r.stderr = setting(stateVariable), stderr; r.key == "" {
		here := statelock.Workspace{Args: []string{"plan"}}
		if r.key, err = here.StateKey(); err != nil {
			r.key = here.UnknownStateKey()
		}
	}
	if r.push && statelock.IsUnknownState(r.key) {
		return nil, refusal{errors.New("which backend this state belongs to is not known"),
			`Set it aside, and give that copy to "state push" yourself:`, r.line("-set-aside")}
	}
	found := &resolveReport{State: r.key, Unsaved: []unsavedFile{}}
	if !r.push && !r.setAside {
		return found, r.show(ctx, found)
	}
	return found, r.runner.Guard().Resolve(ctx, r.key, func(ctx context.Context, path string) error {
		file, err := r.resolve(ctx, path)
		found.Unsaved = append(found.Unsaved, file)
		return err
	})
}

func (r *resolution) show(ctx context.Context, found *resolveReport) error {
	states, err := r.runner.Guard().States(ctx)
	for _, state := range states {
		for _, unsaved := range state.Unsaved {
			if state.Key == r.key {
				data, _ := os.ReadFile(unsaved.Path) // -push reports it
				found.Unsaved = append(found.Unsaved, unsavedFile{Path: unsaved.Path, stateSummary: summarise(data)})
				found.Next = []string{r.line("-push"), r.line("-set-aside")}
			}
		}
	}
	if len(found.Unsaved) == 0 && slices.ContainsFunc(states, func(state statelock.State) bool { return len(state.Unsaved) > 0 }) {
		found.Next = []string{commandLine{args: []string{"status"}}.String()}
	}
	return err
}

func (r *resolution) resolve(ctx context.Context, path string) (file unsavedFile, err error) {
	if path == "" {
		if file.Resolved = !r.push; r.push {
			err = refusal{errors.New("the tool could only print this state"), `Save it from the run's output, then let runs go on and "state push" it:`, r.line("-set-aside")}
		}
		return file, err
	}
	data, err := os.ReadFile(path)
	file = unsavedFile{Path: path, stateSummary: summarise(data)}
	var aside string
	if err == nil {
		aside, err = keepAside("errored", data)
	}
	if err == nil && r.push {
		err = r.pushState(ctx, file)
	}
	if err == nil {
		file.Path, file.Pushed, file.Resolved = aside, r.push, true
	}
	return file, err
}

func (r *resolveReport) print(s screen) {
	s.section("", "State "+r.State+" has nothing unsaved.", []string{"COPY", "SERIAL", "RESOURCES", "ENCRYPTED", "PUSHED", "RESOLVED"}, rows(r.Unsaved, func(f unsavedFile) []string {
		return []string{f.Path, fmt.Sprint(f.Serial), fmt.Sprint(len(f.Resources)), yesOrNo(f.Encrypted), yesOrNo(f.Pushed), yesOrNo(f.Resolved)}
	}))
	for i, next := range r.Next {
		s.line([]string{"Next:", "Or:"}[i])
		s.line("  ", next)
	}
}

// keepAside returns once the data is on the disk, since the journal's copy goes next.
func keepAside(kind string, data []byte) (path string, err error) {
	dir, err := runnerDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "set-aside")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, kind+"-"+time.Now().UTC().Format("20060102T150405Z")+"-*.tfstate")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	for _, dir := range []string{dir, filepath.Dir(dir)} {
		if opened, openErr := os.Open(dir); openErr == nil {
			_, _ = opened.Sync(), opened.Close() // Windows cannot, and need not
		}
	}
	return file.Name(), err
}
