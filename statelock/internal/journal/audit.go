package journal

import (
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
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

const (
	// A controller that is refused every 15 s fills a file in about a day.
	maxAuditBytes = 4 << 20
	oldAuditFiles = 7

	// maxText bounds each text that comes from outside.
	maxText = 1024
)

// An Entry is one line of the audit log.
type Entry struct {
	Version  int           `json:"version"`
	Time     time.Time     `json:"time"`
	Event    string        `json:"event"`
	By       string        `json:"by"` // user@host of the process that decided
	PID      int           `json:"pid"`
	State    string        `json:"state"`
	Lock     tooltext.Info `json:"lock"`
	Policy   Policy        `json:"policy"`
	Evidence Evidence      `json:"evidence"`
	Unlock   bool          `json:"unlock"`
	Reason   string        `json:"reason"`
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

// Audit completes entry and appends it to the log, and returns once it is on the disk.
func (j *Journal) Audit(ctx context.Context, entry *Entry) error {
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
		current, _ := disk.StampOf(j.auditPath(0)) // the append reports what keeps it from being read
		if err := lockfile.Check(ctx); err != nil {
			return err
		}
		if err := j.rotateAudit(current.Size); err != nil {
			return err
		}
		return disk.AppendLine(j.auditPath(0), line)
	})
}

// Entries returns the log, oldest first, without the lines that a crash has torn.
func (j *Journal) Entries(ctx context.Context) (entries []Entry, err error) {
	for age := oldAuditFiles; age >= 0 && err == nil; age-- {
		ofFile, readErr := readLog[Entry](j.auditPath(age))
		entries, err = append(entries, ofFile...), cmp.Or(readErr, ctx.Err())
	}
	return entries, err
}

func (j *Journal) auditPath(age int) string {
	if age == 0 {
		return filepath.Join(j.dir, "audit.jsonl")
	}
	return filepath.Join(j.dir, "audit."+strconv.Itoa(age)+".jsonl")
}

func (j *Journal) rotateAudit(size int64) error {
	if size < maxAuditBytes {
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
