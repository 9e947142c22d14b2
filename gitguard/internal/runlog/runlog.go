// Package runlog keeps the lease records: one small file for each command
// that is running or did not end well. docs/formats/gitguard.md has the format.
package runlog

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

const (
	version   = 1
	extension = ".json"
	sizeLimit = 64 << 10
)

// An Outcome says how a run ended.
type Outcome string

// The outcomes. A run that ends in any other way leaves no record.
const (
	NoEnd   Outcome = ""        // it still runs, or its runner died
	Stopped Outcome = "stopped" // by a timeout or a cancel
	Killed  Outcome = "killed"  // by someone else's signal
	Failed  Outcome = "failed"  // git gave up in a transfer, and left its temporary pack
)

// A Run is one record. Its times are the file system's, like those of the
// lock files that they are compared with.
type Run struct {
	Version int       `json:"version,omitempty"`
	Repo    string    `json:"repo,omitempty"` // stored relative to the lease's directory
	Command string    `json:"command,omitempty"`
	Lease   uint64    `json:"leaseInode,omitempty"`
	Inode   uint64    `json:"inode,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"` // with NoEnd: when it was first seen to be over
	Outcome Outcome   `json:"outcome,omitempty"`
	Host    string    `json:"host,omitempty"`

	// Locked means that the command inherited a lock on this record, and Held that
	// someone has it, or may. That tells one run's end while others hold the lease.
	Locked bool `json:"locked,omitempty"`
	Held   bool `json:"-"`

	// Detached means that the lease was replaced under this run, so that a
	// free lease does not show that the run is over.
	Detached bool   `json:"-"`
	Path     string `json:"-"`
}

// Torn reports whether the record is not whole, and so no evidence.
func (r Run) Torn() bool { return r.Started.IsZero() }

// Over reports whether all the run's processes are known to have ended.
func (r Run) Over() bool { return !r.Held && !r.Torn() && (r.Locked || !r.Ended.IsZero()) }

// Name identifies the run.
func (r Run) Name() string { return filepath.Base(r.Path) }

// Saw reports whether the file came into being, and was last written, during the run.
func (r Run) Saw(file disk.Stamp) bool {
	during := func(t time.Time) bool {
		return !t.Before(r.Started) && (r.Ended.IsZero() || t.Before(r.Ended))
	}
	return !r.Torn() && during(file.Modified) && (file.Born.IsZero() || during(file.Born))
}

// A Log is the records that belong to one lease file.
type Log struct{ Lease string }

// Dir is where the records are.
func (l Log) Dir() string { return l.Lease + ".runs" }

// isLink guards the directory, in which torn records are deleted.
func (l Log) isLink() bool {
	info, err := os.Lstat(l.Dir())
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// A Record is that of a run which this process has begun. Its Hold is a lock on the
// record itself, for the command to inherit.
type Record struct {
	*alive.Hold
	Path string
}

// Begin records the start of a run, on disk: after a power cut, a lock file must
// not be there without it. The caller holds the lease, and releases the
// Record. A zero started means now.
func (l Log) Begin(repo, command string, started time.Time) (Record, error) {
	lease, err := os.Stat(l.Lease)
	if err != nil {
		return Record{}, err
	}
	file, err := l.create()
	if err != nil {
		return Record{}, err
	}
	hold, locked := alive.LockFile(file)
	info, err := touch(file)
	if err == nil {
		if started.IsZero() {
			started = info.ModTime()
		}
		if relative, err := filepath.Rel(filepath.Dir(l.Lease), repo); err == nil {
			repo = filepath.ToSlash(relative)
		}
		host, _ := os.Hostname() // without it, the record counts as another host's
		err = json.NewEncoder(file).Encode(Run{
			Version: version, Repo: repo, Command: command, Started: started.UTC(), Host: host,
			Lease: disk.Inode(lease), Inode: disk.Inode(info), Locked: locked,
		})
	}
	if err == nil {
		err = errors.Join(file.Sync(), disk.FlushDir(l.Dir()))
	}
	if err != nil {
		return Record{}, errors.Join(err, hold.Release(), os.Remove(file.Name()))
	}
	return Record{hold, file.Name()}, nil
}

func (l Log) create() (*os.File, error) {
	if l.isLink() {
		return nil, fmt.Errorf("%s is a symbolic link: remove it", l.Dir())
	}
	path := filepath.Join(l.Dir(), rand.Text()+extension)
	file, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.Mkdir(l.Dir(), 0o777); err == nil {
		// Whoever may write the git directory may write here, whatever our umask.
		if parent, err := os.Stat(filepath.Dir(l.Lease)); err == nil {
			_ = os.Chmod(l.Dir(), parent.Mode()) // some file systems have no modes
		}
		if err := disk.FlushDir(filepath.Dir(l.Lease)); err != nil {
			return nil, err
		}
	}
	return disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// End records that the run at path is over, and returns that moment.
func End(path string, outcome Outcome) (time.Time, error) {
	time.Sleep(disk.Tick) // the run's last file must be older than the end
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return time.Time{}, err
	}
	var ended time.Time
	info, err := touch(file)
	if err == nil {
		ended = info.ModTime().UTC()
		err = json.NewEncoder(file).Encode(Run{Ended: ended, Outcome: outcome})
	}
	return ended, errors.Join(err, file.Close())
}

// touch reads the file system's clock by writing a blank line. Since Linux
// 6.13 a write that follows a stat gets an exact time, which no later file's
// time falls below.
func touch(file *os.File) (fs.FileInfo, error) {
	if _, err := file.Stat(); err != nil {
		return nil, err
	}
	if _, err := file.WriteString("\n"); err != nil {
		return nil, err
	}
	return file.Stat()
}

// Read returns every record. It fails on one that cannot be read, which may be
// that of a running command, and on one of a newer version.
func (l Log) Read() ([]Run, error) {
	entries, err := disk.ReadDir(l.Dir())
	if len(entries) == 0 || err != nil || l.isLink() {
		return nil, err
	}
	var runs []Run
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !strings.HasSuffix(entry.Name(), extension) {
			continue
		}
		run, err := l.read(filepath.Join(l.Dir(), entry.Name()))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) {
			continue // the run has ended well
		} else if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

func (l Log) read(path string) (Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return Run{}, err
	}
	defer file.Close()
	content, err := disk.ReadAtMost(file, sizeLimit)
	if err != nil && !errors.Is(err, disk.ErrTooLarge) {
		return Run{}, err
	}
	run := parse(content)
	answer, _ := alive.AskFile(file) // after the content, which is written under the lock
	run.Path, run.Held = path, alive.Supported && answer != alive.Gone
	if run.Repo = filepath.FromSlash(run.Repo); !filepath.IsAbs(run.Repo) {
		run.Repo = filepath.Join(filepath.Dir(l.Lease), run.Repo)
	}
	info, err := file.Stat()
	if err != nil {
		return Run{}, err
	}
	// In a copy of the repository both inodes differ, and the run is not here.
	if run.Inode != 0 && run.Inode == disk.Inode(info) {
		lease, err := os.Stat(l.Lease)
		run.Detached = err != nil || disk.Inode(lease) != run.Lease
	}
	return run, disk.CheckVersion(path, run.Version, version)
}

// parse lays each JSON object over those before it.
func parse(content []byte) Run {
	var run Run
	for decoder := json.NewDecoder(bytes.NewReader(content)); ; {
		if err := decoder.Decode(&run); errors.Is(err, io.EOF) && run.Version == version {
			return run
		} else if err != nil {
			return Run{Version: run.Version}
		}
	}
}
