package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// killedReport is what resolve says about killed applies.
type killedReport struct {
	Applies []killedJSON `json:"killed_applies"`
	Imports string       `json:"imports"`

	onlyImports bool
	ways        []way
}

type killedJSON struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	Dir       string         `json:"dir"`
	Started   string         `json:"started"`
	Resources []resourceJSON `json:"resources,omitempty"`
	Dismissed bool           `json:"dismissed,omitempty"`
	Next      string         `json:"next,omitempty"`
}

type resourceJSON struct {
	Address  string `json:"address"`
	ID       string `json:"id,omitempty"`
	Fate     string `json:"fate"`
	Occupied bool   `json:"occupied"`
}

func killedOf(killed statelock.KilledApply) killedJSON {
	shown := killedJSON{ID: killed.ID, Name: killed.Name, Dir: killed.Dir, Started: timestamp(killed.Started)}
	for _, r := range killed.Resources {
		shown.Resources = append(shown.Resources, resourceJSON{r.Address, r.ID, r.Fate.String(), r.Occupied})
	}
	return shown
}

// chooseKilled finds the killed apply with the ID, or else those of this directory's state, or else those
// that ran here, if they are all of one state.
func chooseKilled(states []statelock.State, operands []string, key string) (chosen []statelock.KilledApply, others bool) {
	var ranHere [][]statelock.KilledApply
	for _, state := range states {
		others = others || len(state.Killed) > 0
		for _, killed := range state.Killed {
			if slices.Contains(operands, killed.ID) || len(operands) == 0 && state.Key == key {
				chosen = append(chosen, killed)
			}
		}
		if slices.ContainsFunc(state.Killed, func(killed statelock.KilledApply) bool { return sameFile(killed.Dir, ".") }) {
			ranHere = append(ranHere, state.Killed)
		}
	}
	if len(chosen) == 0 && len(operands) == 0 && len(ranHere) == 1 {
		return ranHere[0], others
	}
	return chosen, others
}

func (r *resolution) resolveKilled(ctx context.Context, guard *statelock.Guard, chosen []statelock.KilledApply) (report, error) {
	found := &killedReport{Applies: []killedJSON{}, onlyImports: r.imports}
	var all statelock.KilledApply
	for _, killed := range chosen {
		var err error
		if r.dismiss {
			err = guard.Dismiss(ctx, killed.ID)
		} else {
			killed, err = r.inspect(ctx, killed)
		}
		if err != nil {
			return nil, err
		}
		shown := killedOf(killed)
		shown.Dismissed = r.dismiss
		if found.Applies = append(found.Applies, shown); !r.dismiss {
			found.ways = append(found.ways, killedWays(killed, r.options(killed.Tool))...)
		}
		all.Resources = append(all.Resources, killed.Resources...)
	}
	all.Resources = oncePerAddress(all.Resources)
	found.Imports = all.Imports()
	return found, nil
}

// oncePerAddress leaves out the doubts about a resource that one of several killed applies has created. The
// tool takes only one import for an address.
func oncePerAddress(resources []statelock.Resource) []statelock.Resource {
	slices.SortStableFunc(resources, func(a, b statelock.Resource) int { return int(a.Fate - b.Fate) })
	seen := map[string]bool{}
	return slices.DeleteFunc(resources, func(r statelock.Resource) bool {
		was := seen[r.Address]
		seen[r.Address] = true
		return was
	})
}

func (r *resolution) inspect(ctx context.Context, killed statelock.KilledApply) (statelock.KilledApply, error) {
	tool, err := r.find(ctx, killed.Tool)
	if err != nil {
		return killed, err
	}
	runner, err := openRunner(tfrun.Options{State: statelock.Options{Tool: tool}})
	if err != nil {
		return killed, err
	}
	compared, err := runner.Guard().InspectApply(ctx, killed.ID, r.workspace())
	if r.stderr.toolOutputOf(err); errors.As(err, new(*statelock.Error)) {
		err = refusal{err, []way{dismissWay(killed)}}
	}
	return compared, err
}

func dismissWay(killed statelock.KilledApply) way {
	return way{"To forget them; the next apply may then create them again:", resolveLine(killed.ID, "-dismiss")}
}

// killedWays lead to an apply that runs: first all that the imports need, and last the way around them.
func killedWays(killed statelock.KilledApply, options []string) (ways []way) {
	var replaced []string
	gone := true
	for _, r := range killed.Resources {
		if r.Fate == statelock.Created && r.Replaces {
			replaced, gone = append(replaced, r.Address), gone && r.OldGone
		}
	}
	if len(replaced) > 0 {
		advice := "An import is ignored while the state has the old object of a replacement. To remove those"
		if !gone {
			advice += ", which may still exist"
		}
		ways = append(ways, way{advice + ":", toolLine(killed, append([]string{"state", "rm"}, replaced...))})
	}
	if len(killed.Resources) > 0 {
		file := filepath.Join(killed.Dir, "imports-"+killed.ID+".tf")
		ways = append(ways, way{"To write import blocks; read their comments, check the plan, and apply:",
			resolveLine(killed.ID, append([]string{"-imports"}, options...)...) + " >" + shellWord(file)})
	}
	return append(ways, dismissWay(killed))
}

// toolLine runs the tool on the killed apply's state.
func toolLine(killed statelock.KilledApply, args []string) string {
	name := filepath.Base(killed.Tool)
	line := commandLine{dir: killed.Dir, variables: []string{"TF_WORKSPACE=" + killed.Workspace}}
	if killed.DataDir != filepath.Join(killed.Dir, ".terraform") {
		line.variables = append(line.variables, "TF_DATA_DIR="+killed.DataDir)
	}
	if key := setting(stateVariable); key != "" {
		line.variables = append(line.variables, stateVariable+"="+key)
	}
	if !isUsualTool(killed.Tool) || !toolName.MatchString(name) {
		line.variables, name = append(line.variables, toolVariable+"="+killed.Tool), "terraform"
	}
	line.args = append([]string{name}, args...)
	return line.String()
}

func (r *killedReport) print(s screen) {
	if r.onlyImports {
		// Addresses and IDs are quoted as HCL, so no escape of our own is needed, or allowed.
		_, _ = io.WriteString(s.out, r.Imports) // as with Fprintln, nobody is left to tell
		return
	}
	for _, killed := range r.Applies {
		title := fmt.Sprintf("Killed apply %s of %s, started %s", killed.ID, killed.Name, killed.Started)
		if killed.Dismissed {
			s.line(title, ", is dismissed.")
			continue
		}
		s.section(title+":", title+", has nothing that the state lacks.", []string{"RESOURCE", "FATE", "ID"},
			rows(killed.Resources, func(r resourceJSON) []string { return []string{r.Address, r.Fate, r.ID} }))
	}
	for _, way := range r.ways {
		s.line(way.advice)
		s.line("  ", way.line)
	}
}
