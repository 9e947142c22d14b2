package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/statelock"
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

// chooseKilled finds the killed apply with the ID, and for imports all others of its state; or else those of this
// directory's state. The oldest comes first.
func (r *resolution) chooseKilled(states []statelock.State, operands []string) (chosen []statelock.KilledApply, anyAtAll bool) {
	var all, named []statelock.KilledApply
	for _, state := range states {
		for _, killed := range state.Killed {
			isHere := state.Key == setting(stateVariable) || killed.IsOf(statelock.Workspace{})
			all = append(all, killed)
			if slices.Contains(operands, killed.ID) || len(operands) == 0 && isHere {
				named = append(named, killed)
			}
		}
	}
	if chosen = named; r.imports {
		chosen = slices.DeleteFunc(slices.Clone(all), func(killed statelock.KilledApply) bool {
			return !slices.ContainsFunc(named, killed.SharesState)
		})
	}
	slices.SortStableFunc(chosen, func(a, b statelock.KilledApply) int { return a.Started.Compare(b.Started) })
	return chosen, len(all) > 0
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
		all.ID, all.Name, all.Resources = killed.ID, killed.Name, slices.Concat(killed.Resources, all.Resources)
	}
	all.Resources = oncePerAddress(all.Resources)
	found.Imports = all.Imports()
	return found, nil
}

// oncePerAddress takes the resources of several killed applies, the newest first. The tool takes only one import for an
// address, so an earlier copy is left to a comment.
func oncePerAddress(resources []statelock.Resource) []statelock.Resource {
	imported := map[string]bool{}
	for i, r := range resources {
		if r.Fate == statelock.Created && imported[r.Address] {
			resources[i].Fate, resources[i].Occupied = statelock.Unreported, true
		}
		imported[r.Address] = imported[r.Address] || r.Fate == statelock.Created
	}
	return resources
}

func (r *resolution) inspect(ctx context.Context, killed statelock.KilledApply) (statelock.KilledApply, error) {
	tool, err := r.find(ctx, killed.Tool)
	if err != nil {
		return killed, err
	}
	guard, err := guardWith(statelock.Options{Tool: tool}, r.stderr)
	if err != nil {
		return killed, err
	}
	compared, err := guard.InspectApply(ctx, killed.ID, r.workspace())
	if r.stderr.toolOutputOf(err); errors.As(err, new(*statelock.Error)) {
		err = withWays(err, dismissWay(killed))
	}
	return compared, err
}

func showKilledLine(killed statelock.KilledApply) string {
	return resolveLine(killed.ID, toolOption(killed.Tool)...)
}

func dismissWay(killed statelock.KilledApply) way {
	return way{"To forget them; the next apply may then create them again:", resolveLine(killed.ID, "-dismiss")}
}

// importsFile has one name, since the tool refuses a second import of an address.
const importsFile = "procsafe-imports.tf"

// killedWays lead to an apply that runs: first all that the imports need, and last the way around them.
func killedWays(killed statelock.KilledApply, options []string) (ways []way) {
	where := ""
	if rootOf(killed) == "" {
		where = ", in the root module of " + killed.Name
	}
	if len(killed.Resources) > 0 {
		line := resolveLine(killed.ID, append([]string{"-imports"}, options...)...)
		ways = append(ways, way{"To write import blocks" + where + "; read their comments, check the plan, apply, and delete the file:",
			line + " >" + shellWord(filepath.Join(rootOf(killed), importsFile))})
	}
	var gone, standing, ids []string
	for _, r := range killed.Resources {
		if r.Fate == statelock.Created && r.OldGone {
			gone = append(gone, r.OldAddress)
		} else if r.Fate == statelock.Created && r.Replaces {
			standing, ids = append(standing, r.OldAddress), append(ids, fmt.Sprintf("%s %q", r.OldAddress, r.OldIDs))
		}
	}
	if len(gone) > 0 {
		ways = append(ways, way{"An import is ignored while the state has the object that was replaced. To remove the destroyed ones" +
			where + ":",
			toolLine(killed, "state rm", gone...)})
	}
	if len(standing) > 0 {
		ways = append(ways, way{"These replaced objects may still exist, and only you can delete them then: " + strings.Join(ids, ", ") +
			". Note their IDs (state show has the rest). To remove them from the state" + where + ":",
			toolLine(killed, "state rm", standing...)})
	}
	return append(ways, dismissWay(killed))
}

// rootOf returns the directory for a killed apply's commands, or "" for the one in which they are pasted.
func rootOf(killed statelock.KilledApply) string {
	if _, err := os.Stat(killed.Dir); isPortable() || err != nil && theStore() != nil {
		return ""
	}
	return killed.Dir
}

// toolLine runs one of the tool's commands on the killed apply's state.
func toolLine(killed statelock.KilledApply, subcommand string, addresses ...string) string {
	name, args := filepath.Base(killed.Tool), strings.Fields(subcommand)
	root := rootOf(killed)
	for _, file := range killed.VarFiles {
		if inside, err := filepath.Rel(killed.Dir, file); root == "" && err == nil {
			file = inside
		}
		if strings.Contains(name, "tofu") { // for its backend and its encryption; terraform takes none here
			args = append(args, "-var-file="+file)
		}
	}
	line := commandLine{dir: root, variables: []string{"TF_WORKSPACE=" + killed.Workspace}}
	if root != "" && killed.DataDir != filepath.Join(killed.Dir, ".terraform") {
		line.variables = append(line.variables, "TF_DATA_DIR="+killed.DataDir)
	}
	if key := setting(stateVariable); key != "" {
		line.variables = append(line.variables, stateVariable+"="+key)
	}
	if !isUsualTool(killed.Tool) || !toolName.MatchString(name) {
		line.variables, name = append(line.variables, toolVariable+"="+killed.Tool), "terraform"
	}
	line.args = slices.Concat([]string{name}, args, addresses)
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
	s.ways("", r.ways...)
}
