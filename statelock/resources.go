package statelock

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/hcl"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// A KilledApply is an apply that was killed, and may not have saved what it did.
type KilledApply struct {
	// ID names it for [Guard.InspectApply] and [Guard.Dismiss]. Name is that of its state.
	ID, Name string
	Started  time.Time

	// Dir, DataDir (TF_DATA_DIR), Workspace and Tool say how the state was reached: by the command that
	// compared it, or else by the apply.
	Dir, DataDir, Workspace, Tool string
	VarFiles                      []string

	// Resources are those of which the state is out of date, by their Fate. [Guard.States] reads no
	// state, and leaves them out.
	Resources []Resource

	origin *journal.Origin // nil if no Guard has made it
}

// A Fate is what a killed apply did to a resource.
type Fate int

const (
	// Created means that the resource exists, and the state lacks it.
	Created Fate = iota
	// Creating means that its creation had begun, so it may exist.
	Creating
	// Destroyed means that it is gone, and the state still has it. A plan notices that by itself.
	Destroyed
	// Unreported means that a change was planned, and the record has no word of it. The tool does not wait
	// for the record, so the change may have been made.
	Unreported
)

// String returns "created", "still being created", "destroyed" or "unknown".
func (f Fate) String() string {
	return map[Fate]string{Created: "created", Creating: "still being created", Destroyed: "destroyed", Unreported: "unknown"}[f]
}

// A Resource is one instance that a killed apply worked on.
type Resource struct {
	Address string
	// ID is "" if the tool showed none, as for a sensitive one.
	ID   string
	Fate Fate

	// Occupied means that the state has another object at Address. The tool then ignores an import, so
	// that object needs a "state rm" first.
	Occupied bool
	// Replaces means that this object is the one which the apply was replacing, and OldGone that it has
	// been destroyed, with no deposed one beside it. Otherwise "state rm" forgets something that may exist.
	Replaces, OldGone bool
	// OldAddress is where the state has that object. It is not Address after a move.
	OldAddress string
	// OldIDs are those of that object and its deposed ones, but for sensitive ones.
	OldIDs []string
}

// IsOf reports whether a command in ws surely uses the apply's state, which may have been migrated since.
func (k KilledApply) IsOf(ws Workspace) bool {
	inv, parseErr := tf.Parse(ws.Dir, ws.Args, ws.Env)
	recorded, err := backend.Recorded(inv)
	return parseErr == nil && err == nil && k.origin != nil && k.origin.IsAt(recorded.Target())
}

// SharesState reports whether both applies are surely of one state.
func (k KilledApply) SharesState(other KilledApply) bool {
	return k.ID == other.ID || k.origin != nil && other.origin != nil && slices.ContainsFunc(other.origin.Places(), k.origin.WasAt)
}

// lost returns what the next apply would surely create a second time.
func (k KilledApply) lost() []Resource {
	return slices.DeleteFunc(slices.Clone(k.Resources), func(r Resource) bool { return r.Fate != Created })
}

// mayHaveLost also counts what may exist, and is not in the state.
func (k KilledApply) mayHaveLost() bool {
	return slices.ContainsFunc(k.Resources, func(r Resource) bool { return r.Fate == Created || r.Fate == Creating || !r.Occupied })
}

// listing names the resources, a line for each fate, and without their IDs.
func (k KilledApply) listing() (why reasons) {
	const readable = 10
	byLabel, labels := map[string][]string{}, []string{}
	for _, r := range k.Resources {
		label := r.Fate.String()
		if r.Fate == Created && r.Replaces {
			label = "replaced"
		}
		if byLabel[label] = append(byLabel[label], r.Address); len(byLabel[label]) == 1 {
			labels = append(labels, label)
		}
	}
	for _, label := range labels {
		addresses := byLabel[label]
		line := label + ": " + strings.Join(addresses[:min(len(addresses), readable)], ", ")
		if len(addresses) > readable {
			line += fmt.Sprintf(" and %d more", len(addresses)-readable)
		}
		why = why.and(line)
	}
	return why
}

// Imports returns HCL for the root module: an import block for each resource that was created and whose
// ID is known, and a comment on what to look for about each other. Not every ID is the one that import
// wants. A plan shows whether it is.
func (k KilledApply) Imports() string {
	var blocks strings.Builder
	for _, r := range k.Resources {
		if blocks.Len() == 0 && k.ID != "" {
			fmt.Fprintf(&blocks, "%s%s of %q. Use it with no other state.\n", backend.ImportsHeading, k.ID, k.Name)
			blocks.WriteString("# Read the plan first. If it would replace an import, put the attribute that forces that in ignore_changes.\n")
		}
		blocks.WriteByte('\n')
		for _, line := range r.advice() {
			fmt.Fprintln(&blocks, "#", line)
		}
		if r.Fate == Created && r.ID != "" {
			fmt.Fprintf(&blocks, "import {\n  to = %s\n  id = %s\n}\n", r.Address, hcl.Quote(r.ID))
		}
	}
	return blocks.String()
}

func (r Resource) advice() (lines []string) {
	switch {
	case r.Fate == Destroyed:
		return []string{r.Address + " was destroyed. The next plan notices that."}
	case r.Fate == Unreported && r.ID != "":
		return []string{r.Address + " had an earlier object, " + hcl.Quote(r.ID) + ". If that still exists, delete it yourself."}
	case r.Fate == Unreported && r.Occupied:
		return []string{r.Address + " is unknown: it may have been changed, destroyed or replaced. Look for a second copy."}
	case r.Fate == Unreported:
		lines = []string{r.Address + " is unknown: its creation was planned. Look for it, and if it exists, import it."}
	case r.Fate == Creating:
		lines = []string{r.Address + " was still being created. Look for it, and if it exists, import or delete it."}
	case r.ID == "":
		lines = []string{r.Address + " was created, but the tool showed no ID. Find that, and import it."}
	}
	remove := `the tool ignores its import until "state rm" has removed `
	switch {
	case r.OldGone:
		lines = append(lines, r.Address+" is a replacement: "+remove+r.OldAddress+", which was destroyed.")
	case r.Replaces:
		lines = append(lines, r.Address+" is a replacement: "+remove+r.OldAddress+
			fmt.Sprintf(". Old objects may still exist: delete %q yourself.", r.OldIDs))
	case r.Occupied:
		lines = append(lines, r.Address+" exists twice: "+remove+"the other from the state. Decide which one to keep.")
	}
	return lines
}
