package checkout

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

// ProgressName is the file of a [Progress], in the top tree's git directory.
const ProgressName = "procsafe.progress"

const (
	recordVersion = 1
	maxRemoved    = 1000
	recordLimit   = 16 << 20
)

// Progress is what a Sync has begun and not finished, by the name of the tree.
// It is on disk before the act that it explains.
type Progress struct {
	Version    int                   `json:"version"`
	Checkouts  map[string]Unfinished `json:"checkouts,omitempty"`
	Incomplete map[string]bool       `json:"incomplete,omitempty"` // objects may be missing
	LostHeads  map[string]string     `json:"lostHeads,omitempty"`  // HEAD's commit is missing, and another stands in

	commands map[string]Unfinished // the caller's that were stopped, by the path of their record
	dir      string                // the top tree's git directory
}

// Unfinished is a checkout that has not been verified. It may have written any
// file that differs between two commits.
type Unfinished struct {
	From  string    `json:"from,omitempty"` // "": any file of To
	To    string    `json:"to"`
	Since time.Time `json:"since"`

	// AnyFile means that it also resets edits, or changes the sparse cone.
	AnyFile bool `json:"anyFile,omitempty"`
	// SameCone rules the second out. Unstaged are the paths that the Sync has taken out of the index beforehand.
	SameCone bool     `json:"sameCone,omitempty"`
	Unstaged []string `json:"unstaged,omitempty"`
	// Removed are the first [maxRemoved] files that it removes beforehand, such as edits that it gives up.
	Removed []string `json:"removed,omitempty"`

	// Until is when it was seen to have ended, if it was. Index is when the index was last written before it.
	Until time.Time `json:"until,omitzero"`
	Index time.Time `json:"index,omitzero"`

	// Revs stand in for To, for a command of the caller's: any of its operands may name the commit.
	// Gitlinks has the commits that those, and HEAD, ask of each submodule.
	Revs     []string            `json:"revs,omitempty"`
	Gitlinks map[string][]string `json:"gitlinks,omitempty"`

	// Dropped is the git directory, relative to the top one, of a submodule whose files are being removed.
	Dropped string `json:"dropped,omitempty"`
	// Succeeded means that the command exited 0, though it gave up on some files.
	Succeeded bool `json:"succeeded,omitempty"`
}

// LoadProgress reads the record in a git directory. A torn one is no evidence.
func LoadProgress(git string) (*Progress, error) {
	p := &Progress{
		Version: recordVersion, Checkouts: map[string]Unfinished{}, Incomplete: map[string]bool{},
		LostHeads: map[string]string{}, dir: git,
	}
	stored, _, err := disk.ReadRecord[Progress](p.path(), recordVersion)
	if err != nil {
		return nil, err
	}
	maps.Copy(p.Checkouts, stored.Checkouts)
	maps.Copy(p.Incomplete, stored.Incomplete)
	maps.Copy(p.LostHeads, stored.LostHeads)
	maps.DeleteFunc(p.LostHeads, func(_, commit string) bool { return !gitdir.IsObjectID(commit) })
	maps.DeleteFunc(p.Checkouts, func(_ string, c Unfinished) bool { // they become arguments
		return !gitdir.IsObjectID(c.To) || c.From != "" && !gitdir.IsObjectID(c.From)
	})

	if p.commands, err = readCommands(git); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(git) // sweeping what a killed Sync left is a courtesy
	for _, entry := range entries {
		if disk.IsTemp(entry.Name()) {
			_ = disk.RemoveTree(filepath.Join(git, entry.Name()))
		}
	}
	return p, nil
}

func (p *Progress) save() error {
	if len(p.Checkouts) > 0 || len(p.Incomplete) > 0 {
		content, _ := json.Marshal(p) // only strings, and times of this era
		return disk.Replace(p.path(), append(content, '\n'), 0o666)
	}
	return disk.Remove(p.path()) // for good: a record that came back after a power cut would undo later edits
}

func (p *Progress) path() string { return filepath.Join(p.dir, ProgressName) }

// beginning dates a run that is about to write in a git directory's work tree.
func beginning(git string, run Unfinished) (Unfinished, error) {
	now, err := disk.Now(git)
	index, _ := disk.Lstat(filepath.Join(git, "index")) // there may be none
	run.Since, run.Index = now.Add(-disk.Tick).UTC(), index.Modified
	return run, err
}

func (p *Progress) begin(t Tree, checkout Unfinished) (err error) {
	if p.Checkouts[t.Name], err = beginning(t.Git, checkout); err != nil {
		return err
	}
	return p.save()
}

// noteEnd spares later edits any doubt. Call it only if no git of the checkout is left.
func (p *Progress) noteEnd(t Tree) {
	checkout, begun := p.Checkouts[t.Name]
	if now, err := disk.Now(t.Git); begun && err == nil && checkout.Until.IsZero() {
		checkout.Until = now.UTC()
		p.Checkouts[t.Name] = checkout
		_ = p.save() // the doubt stays
	}
}

// stoppedIn returns the runs that may have left a tree half-written: a Sync's checkout, and the caller's commands.
func (p *Progress) stoppedIn(t Tree) (runs []Unfinished) {
	if checkout, begun := p.Checkouts[t.Name]; begun {
		runs = append(runs, checkout)
	}
	for _, command := range p.commands {
		if t.isSubmodule() {
			command.AnyFile, command.Revs = true, command.Gitlinks[t.Name]
			if command.Succeeded { // it has moved HEAD away from the files that it could not remove
				command.Revs = append(slices.Clip(command.Revs), "HEAD@{1}")
			}
		}
		runs = append(runs, command)
	}
	return runs
}

func (p *Progress) finish(t Tree) error {
	checkout, begun := p.Checkouts[t.Name]
	if !begun {
		return nil
	}
	delete(p.Checkouts, t.Name)
	err := p.save()
	if err != nil {
		p.Checkouts[t.Name] = checkout // as on disk, for the next attempt
	}
	return err
}
