package lockfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"time"
)

// A Holder describes a live process that holds a lock. It is advisory: show
// it, but do not signal its PID, which may belong to another PID namespace.
//
// The zero Holder is one that left no record: another program, or a child that
// inherited the lock from a process that has since released it or died.
type Holder struct {
	PID     int
	Host    string
	Purpose string    // its Options.Purpose
	Since   time.Time // when it got the lock
}

// String describes the holder on one line.
func (h Holder) String() string {
	if h.PID == 0 {
		return "an unknown process"
	}
	text := fmt.Sprintf("pid %d on %s since %s", h.PID, h.Host, h.Since.UTC().Format(time.RFC3339))
	if h.Purpose != "" {
		text += fmt.Sprintf(" for %q", h.Purpose)
	}
	return text
}

const (
	maxPurposeSize = 512
	recordSize     = 4096
	recordCount    = 64 // further readers stay unknown

	// A holder locks a byte to reserve a record, writes it, and only then
	// locks a range to vouch for it. So what a dead holder left is never
	// taken for its successor's. The length of that range is the time between
	// the two, which lets a waiter write before its turn comes.
	reserveOffset = 1 << 40
	vouchOffset   = regionSize / 2 // in the region
	vouchSize     = vouchOffset / recordCount
)

// A record is what a holder tells about itself.
type record struct {
	Holder
	Shared bool
}

// storedRecord keeps the format apart from the API.
type storedRecord struct {
	PID     int    `json:"pid"`
	Host    string `json:"host"`
	Purpose string `json:"purpose"`
	Written int64  `json:"written"`
	Shared  bool   `json:"shared"`
}

func newRecord(opts Options) record {
	host, _ := os.Hostname() // advisory
	purpose := opts.Purpose
	if len(purpose) > maxPurposeSize {
		purpose = strings.ToValidUTF8(purpose[:maxPurposeSize], "")
	}
	return record{Holder{os.Getpid(), host, purpose, time.Now()}, opts.Shared}
}

func (r record) encode() []byte {
	body, _ := json.Marshal(storedRecord{r.PID, r.Host, r.Purpose, r.Since.UnixNano(), r.Shared}) // cannot fail
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(body), body)
}

func decodeRecord(data []byte) (record, bool) {
	line, _, _ := bytes.Cut(data, []byte("\n"))
	sum, body, _ := bytes.Cut(line, []byte(" "))
	var s storedRecord
	if string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(body)) || json.Unmarshal(body, &s) != nil {
		return record{}, false
	}
	return record{Holder{s.PID, s.Host, s.Purpose, time.Unix(0, s.Written)}, s.Shared}, true
}

func recordOffset(index int64) int64 { return headerSize + index*recordSize }

// A draft is a record that is written, but that nobody vouches for yet.
type draft struct {
	index int64
	since time.Time // zero: there was no room for it
}

// write stores r, unseen, in a place that is reserved until s is closed.
func (s *sideFile) write(r record) draft {
	if s == nil || !s.hasHeader {
		return draft{}
	}
	for index := range int64(recordCount) {
		err := s.file.own(span{reserveOffset + index, 1})
		if errors.Is(err, errRangeTaken) {
			continue
		}
		s.locked = true
		if data := r.encode(); err == nil && len(data) <= recordSize && s.file.writeAt(data, recordOffset(index)) {
			return draft{index, r.Since}
		}
		break
	}
	return draft{}
}

// vouch shows d as a holder from now until s is closed.
func (s *sideFile) vouch(d draft) {
	if !d.since.IsZero() {
		waited := min(time.Since(d.since).Microseconds(), vouchSize-1)
		_ = s.file.own(span{s.region + vouchOffset + d.index*vouchSize, 1 + waited}) // advisory
	}
}

// holders returns the records that a live process vouches for.
func (s *sideFile) holders() []record {
	if s == nil {
		return nil
	}
	var records []record
	first := s.region + vouchOffset
	for _, vouched := range s.ownedWithin(first, first+recordCount*vouchSize) {
		data, _ := s.file.readAt(make([]byte, recordSize), recordOffset((vouched.offset-first)/vouchSize)) // no data, no record
		if r, ok := decodeRecord(data); ok {
			r.Since = r.Since.Add(time.Duration(vouched.length-1) * time.Microsecond)
			records = append(records, r)
		}
	}
	return oldestFirst(records)
}

func oldestFirst(records []record) []record {
	slices.SortFunc(records, func(a, b record) int { return a.Since.Compare(b.Since) })
	return records
}
