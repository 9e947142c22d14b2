package journal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

const (
	erroredName = "errored.tfstate"

	// terragruntCache is where Terragrunt runs the tool, at any depth.
	terragruntCache = ".terragrunt-cache"
)

// An original is an errored.tfstate where the tool left it.
type original struct {
	path, digest string
	data         []byte
	modified     time.Time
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

// originals returns those that a run in dir can have left. dir may be "".
func originals(dir string) (found []original, err error) {
	if dir == "" {
		return nil, nil
	}
	visit := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case disk.IsAbsent(err):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".terraform", erroredName}, entry.Name()):
			return fs.SkipDir
		// A link is a repository's doing, not the tool's, and could name any file.
		case entry.Name() != erroredName || !entry.Type().IsRegular():
			return nil
		}
		data, err := os.ReadFile(path)
		info, infoErr := entry.Info()
		if err = cmp.Or(err, infoErr); err != nil {
			return &RescueError{Original: path, Err: err}
		}
		found = append(found, original{path, digestOf(data), data, info.ModTime()})
		return nil
	}
	err = cmp.Or(filepath.WalkDir(filepath.Join(dir, erroredName), visit), filepath.WalkDir(filepath.Join(dir, terragruntCache), visit))
	return found, err
}

func digestOf(data []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(data)) }

// isAccountedFor reports whether some state has kept the file as its own, or has
// resolved it.
func (s *State) isAccountedFor(digest string) (bool, error) {
	others, err := s.journal.States()
	for _, state := range append([]*State{s}, others...) {
		stored, readErr := state.read()
		_, statErr := os.Stat(state.unsavedPath(digest))
		if statErr == nil || slices.Contains(stored.Resolved, digest) {
			return true, nil
		}
		if err = errors.Join(err, readErr); !disk.IsAbsent(statErr) {
			err = errors.Join(err, statErr)
		}
	}
	return false, err
}

// RescueAll is [State.Rescue] for every state. What fails here fails again, and
// is reported, when that state is next used.
func (j *Journal) RescueAll(ctx context.Context) {
	states, _ := j.States()
	isRemote := disk.IsRemote(j.dir) // then this host's idea of a size may be old
	for _, state := range states {
		// Every start of the command comes here, and nearly every ledger is empty.
		if !isRemote && state.hasEmptyLedger() {
			continue
		}
		_ = state.Rescue(ctx)
	}
}

// Rescue copies the errored.tfstate of every run that has not been searched since
// it ended.
func (s *State) Rescue(ctx context.Context) error {
	stored, err := s.read()
	if err != nil {
		return err
	}
	return s.rescueRuns(ctx, stored.Runs)
}

// Rescue is [State.Rescue], after which ended runs are not searched again:
// their directories may come to serve other states.
func (l *Ledger) Rescue(ctx context.Context) error {
	err := l.state.rescueRuns(ctx, l.Runs)
	for i := range l.Runs {
		if err == nil && l.Runs[i].Over() {
			l.Runs[i].Dir = ""
		}
	}
	return err
}

func (s *State) rescueRuns(ctx context.Context, runs []Run) error {
	for _, run := range runs {
		if s.isHeld(run) && isBeingWritten(filepath.Join(run.Dir, erroredName)) {
			continue
		}
		// In a group's journal, another user's directory is for that user to search.
		if err := s.RescueAfter(ctx, run, Silent); err != nil && (!errors.Is(err, fs.ErrPermission) || !disk.IsShared(s.dir)) {
			return err
		}
	}
	return nil
}

// isBeingWritten keeps the first part of a state from being kept as one of its own.
func isBeingWritten(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || time.Since(info.ModTime()).Abs() > time.Second {
		return false
	}
	data, _ := os.ReadFile(path) // the rescue reports it
	return !json.Valid(data)
}

// RescueAfter copies what the run may have left. Every file that was there at its start is
// accounted for or a known stray. Any other goes to its most likely writer, which may be a run on
// another state: one directory can serve several. If the run said that it could not save the state
// and left no file, the state is marked as lost.
func (s *State) RescueAfter(ctx context.Context, run Run, claim Claim) error {
	if !run.mayLeaveState() {
		return nil
	}
	found, err := originals(run.Dir)
	kept := false
	for _, file := range found {
		// If it cannot be told, a second copy is the lesser harm.
		known, _ := s.isAccountedFor(file.digest)
		known = known || disk.Exists(s.strayPath(run.Dir, file.digest))
		if known && (claim != SaveFailed || !file.mayBeOf(run)) {
			continue
		}
		writers := likeliestWriters(file, append(s.journal.rivalsOf(run, file), suspect{s, run, claim}))
		for _, writer := range writers {
			kept = kept || writer.state.Is(s)
			err = cmp.Or(writer.keep(ctx, file, areSure(file, writers)), err)
		}
	}
	if claim == SaveFailed && !kept && err == nil {
		// The disk that had no room for the tool's file may have none for a new one.
		marker := s.unsavedPath(lostDigest)
		suspect{s, run, claim}.noteOrigin(marker, true)
		if err = disk.WriteFile(marker, nil); err != nil && os.Rename(s.path(statusName), marker) == nil {
			err = disk.FlushDir(s.dir)
		}
	}
	return err
}

// RescueStray copies an errored.tfstate in dir that no guarded run wrote. Nobody
// knows which state it belongs to or how old it is, so it only warns.
func (s *State) RescueStray(ctx context.Context, dir string) error {
	found, err := originals(dir)
	for _, file := range found {
		known, knownErr := s.isAccountedFor(file.digest)
		if !known {
			s.journal.RescueAll(ctx) // it may be that of another state's dead run
			known, knownErr = s.isAccountedFor(file.digest)
		}
		if known {
			continue
		}
		kept := s.strayPath(dir, file.digest)
		if _, statErr := os.Stat(kept); statErr != nil {
			err = cmp.Or(err, knownErr, disk.WriteFile(kept, file.data))
		}
		s.logger.WarnContext(ctx, "an earlier run could not save a state: push it or delete it", "path", file.path)
	}
	return err
}

func (w suspect) keep(ctx context.Context, file original, sure bool) error {
	path := w.state.unsavedPath(file.digest)
	_, statErr := os.Stat(path)
	if statErr != nil || w.claim == SaveFailed { // the writer's own word settles a doubt
		w.noteOrigin(path, sure)
	}
	if statErr == nil {
		return nil
	}
	if err := disk.WriteFile(path, file.data); err != nil {
		return &RescueError{Original: file.path, Err: err}
	}
	w.state.logger.WarnContext(ctx, "kept a state that could not be saved", "path", path)
	return nil
}

// noteOrigin may fail: the copy matters more, and a person can name its target.
func (w suspect) noteOrigin(copyPath string, sure bool) {
	if facts := w.run.Facts; facts != nil {
		record := originRecord{Version: Version, State: w.state.Name(), Origin: facts.Origin, Sure: sure}
		_ = disk.WriteRecord(w.state.journal.originPath(idOf(copyPath)), record)
	}
}
