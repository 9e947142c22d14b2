package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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
	unsavedSuffix = ".tfstate"
	// lostDigest names the empty file that stands for a state which the tool
	// could only print.
	lostDigest = "lost"

	maxResolved = 16
)

// RescueAll is [State.Rescue] for every state. What fails here fails again, and
// is reported, when that state is next used.
func (j *Journal) RescueAll(ctx context.Context) {
	entries, _ := os.ReadDir(j.statesDir())
	for _, entry := range entries {
		state := &State{dir: filepath.Join(j.statesDir(), entry.Name()), logger: j.logger}
		if stored, err := state.read(); err == nil {
			state.key = stored.State
			_ = state.rescueAll(ctx, stored, "")
		}
	}
}

// Rescue copies the errored.tfstate of dir, and of every run that has not been
// searched since it ended, unless it has been resolved. dir may be "".
func (s *State) Rescue(ctx context.Context, dir string) error {
	stored, err := s.read()
	if err != nil {
		return err
	}
	return s.rescueAll(ctx, stored, dir)
}

// Rescue is [State.Rescue], after which ended runs are not searched again:
// their directories may come to serve other states.
func (l *Ledger) Rescue(ctx context.Context, dir string) error {
	err := l.state.rescueAll(ctx, l.contents, dir)
	for i := range l.Runs {
		if err == nil && l.Runs[i].Over() {
			l.Runs[i].Dir = ""
		}
	}
	return err
}

func (s *State) rescueAll(ctx context.Context, stored contents, dir string) error {
	_, err := s.rescue(ctx, dir, stored.Resolved)
	for _, run := range stored.Runs {
		if err == nil && run.Dir != dir {
			_, err = s.rescue(ctx, run.Dir, stored.Resolved)
		}
	}
	return err
}

// RescueFailedSave is for a run that said it could not save the state. If it
// left no file, the state is marked as lost.
func (s *State) RescueFailedSave(ctx context.Context, dir string) error {
	found, err := s.rescue(ctx, dir, nil)
	if found || err != nil {
		return err
	}
	return s.write(s.unsavedPath(lostDigest), nil)
}

func (s *State) rescue(ctx context.Context, dir string, resolved []string) (found bool, err error) {
	if dir == "" {
		return false, nil
	}
	original := filepath.Join(dir, "errored.tfstate")
	// A link is a repository's doing, not the tool's, and could name any file.
	if info, err := os.Lstat(original); err != nil || !info.Mode().IsRegular() {
		return false, nil
	}
	data, err := os.ReadFile(original)
	if err == nil {
		err = s.keep(ctx, data, resolved)
	}
	if err != nil {
		return true, &RescueError{Original: original, Err: err}
	}
	return true, nil
}

// A RescueError means that an errored.tfstate exists and could not be copied.
type RescueError struct {
	Original string
	Err      error
}

func (e *RescueError) Error() string {
	return fmt.Sprintf("%s could not be copied to the journal, so do not delete it: %v", e.Original, e.Err)
}

func (e *RescueError) Unwrap() error { return e.Err }

func (s *State) keep(ctx context.Context, data []byte, resolved []string) error {
	sum := sha256.Sum256(data)
	digest := hex.EncodeToString(sum[:12])
	path := s.unsavedPath(digest)
	if _, err := os.Stat(path); err == nil || slices.Contains(resolved, digest) {
		return nil
	}
	if err := s.write(path, data); err != nil {
		return err
	}
	s.logger.WarnContext(ctx, "kept a state that could not be saved", "state", s.key, "path", path)
	return nil
}

func (s *State) write(path string, data []byte) error {
	if err := makeDir(s.dir); err != nil { // it can have been deleted during the run
		return err
	}
	return atomicfile.Write(path, data, fileMode)
}

func (s *State) unsavedPath(digest string) string {
	return filepath.Join(s.dir, unsavedPrefix+digest+unsavedSuffix)
}

// An Unsaved is a state that the tool could not save to its backend.
type Unsaved struct {
	Path   string // of the copy; "" if the tool left no file
	Kept   time.Time
	digest string
}

// Unsaved returns those that are not resolved, oldest first.
func (s *State) Unsaved() ([]Unsaved, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var found []Unsaved
	for _, entry := range entries {
		name, isCopy := strings.CutPrefix(entry.Name(), unsavedPrefix)
		digest, isState := strings.CutSuffix(name, unsavedSuffix)
		if info, err := entry.Info(); isCopy && isState && err == nil { // else just resolved
			found = append(found, Unsaved{Path: s.unsavedPath(digest), Kept: info.ModTime(), digest: digest})
			if digest == lostDigest {
				found[len(found)-1].Path = ""
			}
		}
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
	if err := os.Remove(l.state.unsavedPath(unsaved.digest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.SyncDir(l.state.dir)
}
