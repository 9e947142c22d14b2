package journal

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	unsavedPrefix = "errored-"
	strayPrefix   = "stray-"
	unsavedSuffix = ".tfstate"
	// lostDigest names the empty file that stands for a state which the tool
	// could only print.
	lostDigest = "lost"

	maxResolved = 16
)

func (s *State) write(path string, data []byte) error {
	if err := makeDir(s.dir); err != nil { // it can have been deleted during the run
		return err
	}
	return atomicfile.Write(path, data, fileMode)
}

func (s *State) unsavedPath(digest string) string {
	return filepath.Join(s.dir, unsavedPrefix+digest+unsavedSuffix)
}

func (s *State) strayPath(dir, digest string) string {
	return filepath.Join(s.dir, strayPrefix+digestOf([]byte(dir))+"-"+digest+unsavedSuffix)
}

// An Unsaved is a state that the tool could not save to its backend.
type Unsaved struct {
	Path   string // of the copy; "" if the tool left no file
	Kept   time.Time
	digest string
	file   string
	dir    string // of a stray one: the digest of the directory that it was found in
}

// IsStray reports that it was found in a directory, and no guarded run wrote it.
func (u Unsaved) IsStray() bool { return u.dir != "" }

// Unsaved returns those that are not resolved, oldest first.
func (s *State) Unsaved() ([]Unsaved, error) {
	entries, err := readDir(s.dir)
	if err != nil {
		return nil, err
	}
	var found []Unsaved
	for _, entry := range entries {
		name, isState := strings.CutSuffix(entry.Name(), unsavedSuffix)
		u := Unsaved{file: filepath.Join(s.dir, entry.Name())}
		if stray, isStray := strings.CutPrefix(name, strayPrefix); isStray && isState {
			u.dir, u.digest, _ = strings.Cut(stray, "-")
			if known, _ := s.isAccountedFor(u.digest); known { // if it cannot be told, it is listed
				continue
			}
		} else if u.digest, _ = strings.CutPrefix(name, unsavedPrefix); !isState || u.digest == name {
			continue
		}
		info, err := entry.Info()
		if isMissing(err) {
			continue // just resolved
		} else if err != nil {
			return nil, err
		}
		if u.Kept = info.ModTime(); u.digest != lostDigest {
			u.Path = u.file
		}
		found = append(found, u)
	}
	slices.SortStableFunc(found, func(a, b Unsaved) int { return a.Kept.Compare(b.Kept) })
	return found, nil
}

// Resolving calls fn while no other caller resolves this state.
func (s *State) Resolving(ctx context.Context, fn func(context.Context) error) error {
	return lockfile.Do(ctx, filepath.Join(s.dir, "resolve.lock"),
		lockfile.Options{Purpose: "resolving an unsaved state", Logger: s.logger}, fn)
}

// Resolve deletes the copy, and remembers not to copy its original again.
func (l *Ledger) Resolve(unsaved Unsaved) error {
	l.Resolved = append(l.Resolved, unsaved.digest)
	l.Resolved = l.Resolved[max(0, len(l.Resolved)-maxResolved):]
	if err := l.Save(); err != nil {
		return err
	}
	if err := os.Remove(unsaved.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.SyncDir(l.state.dir)
}
