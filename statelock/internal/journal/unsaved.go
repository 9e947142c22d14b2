package journal

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

const (
	originsDir    = "unsaved"
	unsavedPrefix = "errored-"
	strayPrefix   = "stray-"
	unsavedSuffix = ".tfstate"
	// lostDigest names the empty file that stands for a state which the tool
	// could only print.
	lostDigest = "lost"

	maxResolved = 16
)

func (s *State) unsavedPath(digest string) string {
	return s.path(unsavedPrefix + digest + unsavedSuffix)
}

func (s *State) strayPath(dir, digest string) string {
	return s.path(strayPrefix + digestOf([]byte(dir)) + "-" + digest + unsavedSuffix)
}

// An Unsaved is a state that the tool could not save to its backend.
type Unsaved struct {
	Leftover
	Path string // of the copy, for people; "" if the tool left no file
	Kept time.Time
	// Sure means that nothing but the run of its Origin can have written it, for that target.
	Sure bool

	digest string
	file   string
	dir    string // of a stray one: the digest of the directory that it was found in
}

// An originRecord is a file of the directory "unsaved", which lets a run find what other keys
// have left without reading them all. It means nothing once its copy is gone.
type originRecord struct {
	Version int    `json:"version"`
	State   string `json:"state"` // the name of its directory
	Origin
	Sure bool `json:"sure"`
}

func (j *Journal) originPath(id string) string { return filepath.Join(j.dir, originsDir, id+".json") }

// idOf names a copy by its place in the journal, so that one of an earlier release has an ID too.
func idOf(file string) string {
	return digestOf([]byte(filepath.Base(filepath.Dir(file)) + "/" + filepath.Base(file)))[:12]
}

// Has reports whether data is the state that was kept.
func (u Unsaved) Has(data []byte) bool { return u.digest == digestOf(data) }

// Read returns the copy. It fails for a state that the tool could only print.
func (u Unsaved) Read() ([]byte, error) { return os.ReadFile(u.Path) }

func (u Unsaved) keptMarks() []string {
	kept, _ := u.Read() // the push reports it
	state, _ := statefile.Parse(kept)
	return state.Marks()
}

// FollowRename notices that a checkout with a local state was renamed to here, with its errored.tfstate.
func (u Unsaved) FollowRename(ctx context.Context, here backend.Target) {
	if u.Origin == nil || u.Origin.HasMovedTo(here) {
		return
	}
	before := u.Origin.Target
	isAlike := before.Type == "local" && here.Type == "local" && before.Workspace == here.Workspace
	if isAlike && u.liesIn(here.Dir) && !u.liesIn(before.Dir) {
		u.NoteMove(ctx, here)
	}
}

// liesIn reports whether dir has its original.
func (u Unsaved) liesIn(dir string) bool {
	data, err := os.ReadFile(filepath.Join(dir, erroredName))
	return err == nil && u.Has(data)
}

// WasResolved reports whether data is one of the last unsaved states that were pushed or set aside.
func (s *State) WasResolved(data []byte) bool {
	stored, _ := s.read() // the run reports it
	return slices.Contains(stored.Resolved, digestOf(data))
}

// IsStray reports that it was found in a directory, and no guarded run wrote it.
func (u Unsaved) IsStray() bool { return u.dir != "" }

// Unsaved returns those that are not resolved, oldest first.
func (s *State) Unsaved() ([]Unsaved, error) {
	entries, err := disk.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var found []Unsaved
	for _, entry := range entries {
		name, isState := strings.CutSuffix(entry.Name(), unsavedSuffix)
		u := Unsaved{Leftover: Leftover{State: s}, file: s.path(entry.Name())}
		if stray, isStray := strings.CutPrefix(name, strayPrefix); isStray && isState {
			u.dir, u.digest, _ = strings.Cut(stray, "-")
			if known, _ := s.isAccountedFor(u.digest); known { // if it cannot be told, it is listed
				continue
			}
		} else if u.digest, _ = strings.CutPrefix(name, unsavedPrefix); !isState || u.digest == name {
			continue
		}
		info, err := entry.Info()
		if disk.IsAbsent(err) {
			continue // just resolved
		} else if err != nil {
			return nil, err
		}
		if u.Kept = info.ModTime(); u.digest != lostDigest {
			u.Path = u.file
		}
		u.ID, u.marks = idOf(u.file), u.keptMarks
		record, has, err := disk.ReadRecord[originRecord](s.journal.originPath(u.ID), Version)
		if has {
			u.Origin, u.Sure = &record.Origin, record.Sure
			err = u.readMove()
		}
		if err != nil {
			return nil, err
		}
		found = append(found, u)
	}
	slices.SortStableFunc(found, func(a, b Unsaved) int { return a.Kept.Compare(b.Kept) })
	return found, nil
}

// AllUnsaved returns this key's, and those of other keys whose origin is known: a state can have several keys.
func (s *State) AllUnsaved() ([]Unsaved, error) {
	own, err := s.Unsaved()
	others, othersErr := s.journal.unsavedOutside(s)
	return append(own, others...), errors.Join(err, othersErr)
}

func (j *Journal) unsavedOutside(s *State) (found []Unsaved, err error) {
	entries, err := disk.ReadDir(filepath.Join(j.dir, originsDir))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), ".json")
		record, has, err := disk.ReadRecord[originRecord](j.originPath(id), Version)
		owner := j.stateIn(filepath.Base(record.State), "")
		if err != nil {
			return nil, err
		} else if !isRecord || !has || owner.Is(s) {
			continue
		}
		pending, err := owner.Unsaved()
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(pending, func(u Unsaved) bool { return u.ID == id }); at >= 0 {
			found = append(found, pending[at])
		} else if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(j.originPath(id)) // an earlier release has resolved it
		}
	}
	return found, nil
}

// TraceableUnsaved returns those of all keys whose origin is known, without reading every state.
func (j *Journal) TraceableUnsaved() ([]Unsaved, error) { return j.unsavedOutside(&State{}) }

// Resolving calls fn while no other caller resolves this state.
func (s *State) Resolving(ctx context.Context, fn func(context.Context) error) error {
	return lockfile.Do(ctx, s.path("resolve.lock"),
		lockfile.Options{Purpose: "resolving an unsaved state", Logger: s.logger}, fn)
}

// Resolve deletes the copy, and remembers not to copy its original again.
func (l *Ledger) Resolve(unsaved Unsaved) error {
	l.Resolved = append(l.Resolved, unsaved.digest)
	l.Resolved = l.Resolved[max(0, len(l.Resolved)-maxResolved):]
	if err := cmp.Or(l.Save(), l.state.journal.noteResolved(unsaved.ID)); err != nil {
		return err
	}
	if err := disk.Remove(unsaved.file); err != nil {
		return err
	}
	_ = os.Remove(l.state.journal.originPath(unsaved.ID)) // it means nothing now
	unsaved.forgetMove()
	return nil
}
