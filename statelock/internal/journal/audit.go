package journal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/lockerr"
)

const (
	// A controller that is refused every 15 s fills a file in about a day.
	maxAuditBytes = 4 << 20
	oldAuditFiles = 7

	// maxText bounds each text that comes from outside.
	maxText = 1024
)

// An Event is a kind of audit record.
type Event string

// A decision to release is followed by one of the other two, unless the runner dies.
const (
	Decided       Event = "decision"
	Released      Event = "released"
	ReleaseFailed Event = "release-failed"
)

// A run was refused for an unsaved state or a killed apply, one was dealt with, and one was given up.
const (
	Blocked   Event = "blocked"
	Resolved  Event = "resolved"
	Dismissed Event = "dismissed"
)

// An Entry is one line of the audit log.
type Entry struct {
	Version  int          `json:"version"`
	Time     time.Time    `json:"time"`
	Event    Event        `json:"event"`
	By       string       `json:"by"` // user@host of the process that decided
	PID      int          `json:"pid"`
	State    string       `json:"state"`
	Lock     lockerr.Info `json:"lock"`
	Policy   Policy       `json:"policy"`
	Evidence Evidence     `json:"evidence"`
	Unlock   bool         `json:"unlock"`
	Reason   string       `json:"reason"`
}

// Policy is the policy of an [Entry].
type Policy struct {
	ForceUnlock    string `json:"force_unlock"`
	LockIdentifier string `json:"lock_identifier,omitempty"`
	SoleUser       bool   `json:"sole_user"`
	AfterApply     bool   `json:"after_apply"`
	AllowRacy      bool   `json:"allow_racy"`
	AtomicUnlock   bool   `json:"atomic_unlock,omitempty"`
}

// Evidence is what was known about the lock of an [Entry].
type Evidence struct {
	Backend       string `json:"backend"`
	Holder        string `json:"holder"`
	StateComplete bool   `json:"state_complete"`
	Source        string `json:"source"`
}

// Audit appends entry to the log, and returns once it is on the disk.
func (j *Journal) Audit(ctx context.Context, entry Entry) error {
	entry.Version, entry.Time, entry.PID = Version, time.Now().UTC(), os.Getpid()
	lock := &entry.Lock
	for _, text := range []*string{&entry.State, &entry.Reason, &lock.ID, &lock.Path, &lock.Operation, &lock.Who, &lock.Version} {
		*text = cut(*text)
	}
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return lockfile.Do(ctx, filepath.Join(j.dir, "append.lock"), lockfile.Options{}, func(ctx context.Context) error {
		_ = disk.Refresh(j.auditPath(0)) // another host may have rotated it
		if err := lockfile.Check(ctx); err != nil {
			return err
		}
		if err := j.rotateAudit(); err != nil {
			return err
		}
		return disk.AppendLine(j.auditPath(0), line)
	})
}

// Entries returns the log, oldest first, without the lines that a crash has torn.
func (j *Journal) Entries(ctx context.Context) (entries []Entry, err error) {
	for age := oldAuditFiles; age >= 0; age-- {
		data, err := disk.ReadFile(j.auditPath(age))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return entries, err
		}
		for line := range bytes.Lines(data) {
			if entry, found, err := disk.Decode[Entry](j.auditPath(age), line, Version); err != nil {
				return entries, err
			} else if found {
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

func (j *Journal) auditPath(age int) string {
	if age == 0 {
		return filepath.Join(j.dir, "audit.jsonl")
	}
	return filepath.Join(j.dir, "audit."+strconv.Itoa(age)+".jsonl")
}

func (j *Journal) rotateAudit() error {
	if info, err := os.Stat(j.auditPath(0)); err != nil || info.Size() < maxAuditBytes {
		return nil
	}
	for age := oldAuditFiles; age > 0; age-- {
		if err := os.Rename(j.auditPath(age-1), j.auditPath(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// cut bounds a text that comes from outside.
func cut(text string) string { return text[:min(len(text), maxText)] }
