package gitguard

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/atomicfile"
)

const (
	progressName    = "procsafe.progress"
	progressVersion = 1
)

// progress is what a Sync has begun and not finished, by tree name. Only the
// Sync whose turn it is reads or writes it.
type progress struct {
	Version    int                 `json:"version"`
	Checkouts  map[string]checkout `json:"checkouts,omitempty"`
	Incomplete map[string]bool     `json:"incomplete,omitempty"` // objects may be missing
	LostHeads  map[string]string   `json:"lostHeads,omitempty"`  // HEAD's commit is missing, and another stands in

	path string
}

// A checkout may have written any file that differs between two commits.
type checkout struct {
	From  string    `json:"from,omitempty"` // "": any file of To
	To    string    `json:"to"`
	Since time.Time `json:"since"`
}

func loadProgress(git string) (*progress, error) {
	p := &progress{
		Version: progressVersion, Checkouts: map[string]checkout{}, Incomplete: map[string]bool{},
		LostHeads: map[string]string{}, path: filepath.Join(git, progressName),
	}
	var stored progress
	content, _ := os.ReadFile(p.path) // unreadable or torn: no evidence
	err := json.Unmarshal(content, &stored)
	if stored.Version > progressVersion {
		return nil, fmt.Errorf("%s has format version %d, and this program reads version %d: upgrade procsafe",
			p.path, stored.Version, progressVersion)
	}
	if err == nil && stored.Version == progressVersion {
		maps.Copy(p.Checkouts, stored.Checkouts)
		maps.Copy(p.Incomplete, stored.Incomplete)
		maps.Copy(p.LostHeads, stored.LostHeads)
	}
	maps.DeleteFunc(p.LostHeads, func(_, commit string) bool { return !gitdir.IsObjectID(commit) })
	maps.DeleteFunc(p.Checkouts, func(_ string, c checkout) bool { // they become arguments
		return !gitdir.IsObjectID(c.To) || c.From != "" && !gitdir.IsObjectID(c.From)
	})

	entries, _ := os.ReadDir(git) // sweeping what a killed save left is a courtesy
	for _, entry := range entries {
		if atomicfile.IsTemp(entry.Name()) {
			_ = os.Remove(filepath.Join(git, entry.Name()))
		}
	}
	return p, nil
}

// save does not wait for the disk, and neither does git for the work tree.
func (p *progress) save() error {
	if len(p.Checkouts) == 0 && len(p.Incomplete) == 0 {
		if err := os.Remove(p.path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	content, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return atomicfile.WriteNoSync(p.path, append(content, '\n'), 0o666)
}

// complete notes that t lacks no object any more.
func (p *progress) complete(t tree) {
	delete(p.Incomplete, t.name)
	delete(p.LostHeads, t.name)
}

func (p *progress) finishCheckouts(trees ...tree) error {
	for _, t := range trees {
		delete(p.Checkouts, t.name)
	}
	return p.save()
}
