package checkout

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/formatversion"
)

// ProgressName is the file of a [Progress], in the top tree's git directory.
const ProgressName = "procsafe.progress"

const (
	recordVersion = 1
	recordLimit   = 16 << 20
)

// Progress is what a Sync has begun and not finished, by the name of the tree.
// It is on disk before the act that it explains.
type Progress struct {
	Version    int                   `json:"version"`
	Checkouts  map[string]Unfinished `json:"checkouts,omitempty"`
	Incomplete map[string]bool       `json:"incomplete,omitempty"` // objects may be missing
	LostHeads  map[string]string     `json:"lostHeads,omitempty"`  // HEAD's commit is missing, and another stands in

	path string
}

// Unfinished is a checkout that has not been verified. It may have written any
// file that differs between two commits.
type Unfinished struct {
	From  string    `json:"from,omitempty"` // "": any file of To
	To    string    `json:"to"`
	Since time.Time `json:"since"`

	// AnyFile means that it also resets edits, or changes the sparse cone.
	AnyFile bool `json:"anyFile,omitempty"`

	// Rebuilt means that the files from before Since belong to a repository that
	// has been replaced. They differ from To without being edits.
	Rebuilt bool `json:"rebuilt,omitempty"`
}

func (u Unfinished) reachesAnyFile() bool { return u.From == "" || u.AnyFile }

// LoadProgress reads the record in a git directory. A torn one is no evidence.
func LoadProgress(git string) (*Progress, error) {
	p := &Progress{
		Version: recordVersion, Checkouts: map[string]Unfinished{}, Incomplete: map[string]bool{},
		LostHeads: map[string]string{}, path: filepath.Join(git, ProgressName),
	}
	content, err := bounded.ReadFile(p.path, recordLimit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var stored Progress
	torn := json.Unmarshal(content, &stored) != nil
	if err := formatversion.Check(p.path, stored.Version, recordVersion); err != nil {
		return nil, err
	}
	if !torn && stored.Version == recordVersion {
		maps.Copy(p.Checkouts, stored.Checkouts)
		maps.Copy(p.Incomplete, stored.Incomplete)
		maps.Copy(p.LostHeads, stored.LostHeads)
	}
	maps.DeleteFunc(p.LostHeads, func(_, commit string) bool { return !gitdir.IsObjectID(commit) })
	maps.DeleteFunc(p.Checkouts, func(_ string, c Unfinished) bool { // they become arguments
		return !gitdir.IsObjectID(c.To) || c.From != "" && !gitdir.IsObjectID(c.From)
	})

	entries, _ := os.ReadDir(git) // sweeping what a killed Sync left is a courtesy
	for _, entry := range entries {
		if atomicfile.IsTemp(entry.Name()) {
			_ = removeTree(filepath.Join(git, entry.Name()))
		}
	}
	return p, nil
}

func (p *Progress) save() error {
	if len(p.Checkouts) > 0 || len(p.Incomplete) > 0 {
		content, _ := json.Marshal(p) // only strings, and times of this era
		return atomicfile.Write(p.path, append(content, '\n'), 0o666)
	}
	if err := os.Remove(p.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// A record that came back after a power cut would undo later edits.
	return atomicfile.SyncDir(filepath.Dir(p.path))
}

func (p *Progress) begin(t Tree, checkout Unfinished) error {
	p.Checkouts[t.Name] = checkout
	return p.save()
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
