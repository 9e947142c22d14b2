package sidefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"time"
)

// A holder locks one byte to reserve a record, writes it, and only then locks
// a range that says "this record is a holder's". So what a dead holder wrote
// is never taken for its successor's. The length of that range is the time
// between the two, which lets a waiter write before its turn comes.
const (
	maxPurposeSize = 512
	recordSize     = 4096
	recordCount    = 64 // further readers stay unknown

	reserveOffset = 1 << 40
	holdersOffset = regionSize / 2 // in the region
	holderSpacing = holdersOffset / recordCount
)

// A Record is what a process tells about itself.
type Record struct {
	PID     int    `json:"pid"`
	Host    string `json:"host"`
	Purpose string `json:"purpose"`
	Time    int64  `json:"written"` // Unix nanoseconds
	Shared  bool   `json:"shared"`
}

// prepared is a record that is written, and not yet shown.
type prepared struct {
	index int64
	at    time.Time // zero: there was no room for it
}

// PrepareHolder writes a record of this process, for [File.ShowHolder].
func (f *File) PrepareHolder(purpose string, shared bool) {
	if f == nil || !f.hasHeader {
		return
	}
	if len(purpose) > maxPurposeSize {
		purpose = strings.ToValidUTF8(purpose[:maxPurposeSize], "")
	}
	host, _ := os.Hostname() // advisory
	now := time.Now()
	body, _ := json.Marshal(Record{os.Getpid(), host, purpose, now.UnixNano(), shared}) // cannot fail
	line := fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(body), body)
	for index := range int64(recordCount) {
		err := f.fd.own(span{reserveOffset + index, 1})
		if err == nil && len(line) <= recordSize && f.fd.writeAt(line, headerSize+index*recordSize) {
			f.prepared = prepared{index, now}
		}
		if !errors.Is(err, errRangeTaken) {
			return
		}
	}
}

// ShowHolder names this process as a holder from now until f is closed.
func (f *File) ShowHolder() {
	if f != nil && !f.prepared.at.IsZero() {
		waited := min(time.Since(f.prepared.at).Microseconds(), holderSpacing-1)
		_ = f.fd.own(span{f.region + holdersOffset + f.prepared.index*holderSpacing, 1 + waited}) // advisory
	}
}

// Holders returns the live holders, each with the time when it got the lock.
func (f *File) Holders() []Record {
	if f == nil {
		return nil
	}
	var records []Record
	first := f.region + holdersOffset
	for _, shown := range f.ownedWithin(first, f.region+regionSize) {
		if r, ok := f.read((shown.offset - first) / holderSpacing); ok {
			r.Time += (shown.length - 1) * int64(time.Microsecond)
			records = append(records, r)
		}
	}
	return records
}

func (f *File) read(index int64) (r Record, ok bool) {
	data, _ := f.fd.readAt(make([]byte, recordSize), headerSize+index*recordSize) // no data, no record
	line, _, _ := bytes.Cut(data, []byte("\n"))
	sum, body, _ := bytes.Cut(line, []byte(" "))
	ok = string(sum) == fmt.Sprintf("%08x", crc32.ChecksumIEEE(body)) && json.Unmarshal(body, &r) == nil
	return r, ok
}
