// Package journal stores what a Guard remembers: the runs on each state that
// may hold its lock, states that could not be saved, and the audit log.
package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/formatversion"
	"github.com/procsafe/procsafe/internal/groupdir"
	"github.com/procsafe/procsafe/internal/volume"
)

// Version is that of every file in the directory.
const Version = 1

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// A Journal is a directory that any number of processes share.
type Journal struct {
	dir    string
	logger *slog.Logger
}

// Open creates dir if need be. It refuses one of a newer version.
func Open(dir string, logger *slog.Logger) (*Journal, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	j := &Journal{dir: dir, logger: logger}
	_, err = j.prepare()
	return j, err
}

// prepare checks the format marker, and reports whether it had to write one.
func (j *Journal) prepare() (created bool, err error) {
	marker := filepath.Join(j.dir, "format.json")
	data, err := readFile(marker)
	if err != nil {
		return false, err
	}
	if version, err := checkVersion(marker, data); version == Version || err != nil {
		return false, err
	}
	if err := makeDir(j.dir); err != nil {
		return false, err
	}
	content := fmt.Sprintf(`{"format":"procsafe statelock journal","version":%d}`+"\n", Version)
	return true, atomicfile.Write(marker, []byte(content), fileMode)
}

// readFile returns nothing for a file that is missing. One that cannot be read is
// an error: nothing may be concluded from it, or written over it.
func readFile(path string) ([]byte, error) {
	_ = volume.Refresh(path) // the read meets the same fault
	data, err := os.ReadFile(path)
	if isMissing(err) {
		return nil, nil
	}
	return data, err
}

func readDir(dir string) ([]fs.DirEntry, error) {
	_ = volume.Refresh(dir) // the read meets the same fault
	entries, err := os.ReadDir(dir)
	if isMissing(err) {
		return nil, nil
	}
	return entries, err
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// checkVersion returns 0 for a file that is torn.
func checkVersion(path string, data []byte) (int, error) {
	var header struct{ Version int }
	_ = json.Unmarshal(data, &header)
	return header.Version, formatversion.Check(path, header.Version, Version)
}

// makeDir creates dir and its parents so that they survive a power loss.
func makeDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeDir(parent); err != nil {
			return err
		}
	}
	if err := groupdir.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	_ = atomicfile.SyncDir(parent) // a parent may be writable and not readable
	return nil
}

// A State is the part of a journal about one Terraform state.
type State struct {
	journal *Journal
	key     string
	dir     string
	logger  *slog.Logger
}

// State returns the part for a key, which is any text, and creates it if need be.
func (j *Journal) State(ctx context.Context, key string) (*State, error) {
	created, err := j.prepare()
	if err != nil {
		return nil, err
	}
	if created {
		j.logger.WarnContext(ctx, "the journal was lost; starting a new one", "dir", j.dir)
	}
	sum := sha256.Sum256([]byte(key))
	state := &State{journal: j, key: key, dir: filepath.Join(j.statesDir(), hex.EncodeToString(sum[:16])), logger: j.logger}
	return state, makeDir(state.dir)
}

func (j *Journal) statesDir() string { return filepath.Join(j.dir, "states") }

// States returns every state, without its key. It changes nothing.
func (j *Journal) States() (states []*State, err error) {
	entries, err := readDir(j.statesDir())
	for _, entry := range entries {
		if entry.IsDir() {
			states = append(states, &State{journal: j, dir: filepath.Join(j.statesDir(), entry.Name()), logger: j.logger})
		}
	}
	return states, err
}

// WriteTemporary stores data for this user alone. The caller removes the file; if
// it is killed first, a later sweep does.
func (s *State) WriteTemporary(suffix string, data []byte) (string, error) {
	path := atomicfile.TempPath(s.dir) + suffix
	return path, os.WriteFile(path, data, fileMode)
}
