package moduledir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

const (
	formatVersion = 1
	markerFile    = ".procsafe-unfinished"
	manifestFile  = "modules.json"
	sizeLimit     = 128 << 20
)

// A marker says how the modules were before a run.
type marker struct {
	Version int      `json:"version"`
	ID      string   `json:"id,omitempty"`     // the value of Variable
	Mended  bool     `json:"mended,omitempty"` // the run's damage is gone, and only its work is left to do
	Modules []module `json:"modules,omitempty"`
	Boot    string   `json:"boot,omitempty"` // tells a power cut from a kill
	Torn    bool     `json:"torn,omitempty"` // modules.json was
}

type module struct {
	record
	Watched  bool     `json:"watched,omitempty"` // it got a sentinel, or had no directory
	First    []string `json:"first,omitempty"`   // the two files that an upgrade deletes first
	backedUp bool     // by this call: no other puts a backup back
}

// A record is one module in modules.json. The root's Key is "".
type record struct {
	Key     string
	Source  string
	Version string `json:",omitempty"`
	Dir     string
}

// hasDirectory is false for a key that could name the wrong one.
func (r record) hasDirectory() bool {
	return r.Key != "" && r.Key != manifestFile && r.Key[0] != '.' && !strings.ContainsAny(r.Key, "/\\\x00")
}

type manifest struct {
	Modules []record
	padded  bool
}

var errTorn = errors.New("modules.json is damaged")

func (d dataDir) readManifest() (found manifest, err error) {
	text, err := disk.ReadLimited(d.path(manifestFile), sizeLimit)
	if disk.IsAbsent(err) {
		return manifest{}, nil
	} else if err != nil {
		return manifest{}, err
	}
	if json.Unmarshal(text, &found) != nil {
		return manifest{}, errTorn
	}
	found.padded = bytes.HasSuffix(text, []byte(padding))
	return found, nil
}

func (d dataDir) writeManifest(m manifest) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return disk.Replace(d.path(manifestFile), text, d.recordMode())
}

// recordMode keeps a source's password from those who cannot read it in modules.json or,
// while that is set aside, in the marker.
func (d dataDir) recordMode() fs.FileMode {
	for _, path := range []string{d.path(manifestFile), d.markerPath()} {
		if info, err := os.Stat(path); err == nil {
			return info.Mode().Perm() | 0o600
		}
	}
	return 0o644
}

// bootID is "" but on Linux.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

func (m marker) records() (records []record) {
	for _, module := range m.Modules {
		records = append(records, module.record)
	}
	return records
}

func (d dataDir) markerPath() string { return filepath.Join(d.inv.DataDir, markerFile) }

// readMarker returns the zero marker for one that is torn, under which every module is checked.
func (d dataDir) readMarker() (marker, error) {
	text, err := disk.ReadFresh(d.markerPath(), sizeLimit)
	if err != nil {
		return marker{}, err
	}
	found, _, err := disk.Decode[marker](d.markerPath(), text, formatVersion)
	found.Modules = slices.DeleteFunc(found.Modules, func(m module) bool { return m.Key != "" && !m.hasDirectory() })
	return found, err
}

// writeMarker locks the file before it gets its name, so that a run at work never looks stopped.
func (d dataDir) writeMarker(m marker) (*alive.Hold, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	temp := d.markerPath() + ".new"
	_ = os.Remove(temp) // a killed run's
	file, err := os.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, d.recordMode())
	if err != nil {
		return nil, err
	}
	hold, _ := alive.LockFile(file) // without locks it does look stopped, which is the safe side
	if _, err = file.Write(text); err == nil && (m.Mended || len(m.Modules) > 0) {
		err = file.Sync()
	}
	if !alive.Supported {
		err = errors.Join(err, hold.Release()) // Windows renames no open file
	}
	if err == nil {
		err = os.Rename(temp, d.markerPath())
	}
	if err == nil {
		err = disk.FlushDir(d.inv.DataDir)
	}
	if err != nil {
		_ = errors.Join(hold.Revoke(), os.Remove(temp)) // the first error is the cause
		return nil, err
	}
	return hold, nil
}

// isRunning reports that the process which wrote the marker still waits for its tool.
func (d dataDir) isRunning() bool {
	if stamp, err := disk.StampOf(d.markerPath()); err != nil || !stamp.Mode.IsRegular() {
		return false
	}
	file, err := os.Open(d.markerPath())
	if err != nil {
		return false
	}
	defer file.Close()
	answer, _ := alive.AskFile(file)
	return answer == alive.Left
}

// runningFile is what earlier releases left from the start of an init until its success. It
// says nothing of the modules, and also stayed after a mere failure.
const runningFile = ".procsafe-running"

// checkRunningFile refuses only for a module that the tool has not finished.
func (d dataDir) checkRunningFile() error {
	if !disk.Exists(d.path(runningFile)) {
		return nil
	}
	found, _ := d.readManifest() // the tool reports it
	for _, rec := range found.Modules {
		if rec.hasDirectory() && isDir(d.path(rec.Key)) && isHollow(d.path(rec.Key)) {
			return ErrUnfinished
		}
	}
	return nil
}
