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
// between the two, which lets a waiter write before it gets the lock.
const (
	maxPurposeSize = 512
	recordSize     = 4096
	recordCount    = 64 // of holders, and as many of waiters; further ones stay unknown

	firstHolderRecord = 0
	firstWaiterRecord = recordCount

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
	Ticket  int64  `json:"ticket,omitempty"` // a waiter's, as an offset in the region
}

// prepared is a record that is written, and not yet shown.
type prepared struct {
	index int64
	at    time.Time // zero: there was no room for it
}

func newRecord(purpose string, shared bool, ticket int64) Record {
	if len(purpose) > maxPurposeSize {
		purpose = strings.ToValidUTF8(purpose[:maxPurposeSize], "")
	}
	host, _ := os.Hostname() // advisory
	return Record{os.Getpid(), host, purpose, time.Now().UnixNano(), shared, ticket}
}

// write stores r in a place from first on, which is reserved until f is closed.
func (f *File) write(first int64, r Record) (index int64, ok bool) {
	body, _ := json.Marshal(r) // cannot fail
	line := fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(body), body)
	for index = first; f.hasHeader && len(line) <= recordSize && index < first+recordCount; index++ {
		err := f.fd.own(span{reserveOffset + index, 1})
		if err == nil && f.fd.writeAt(line, headerSize+index*recordSize) {
			return index, true
		}
		if !errors.Is(err, errRangeTaken) {
			f.fd.unlock(span{reserveOffset + index, 1}) // or an earlier record would pass for ours
			break
		}
	}
	return 0, false
}

// PrepareHolder writes a record of this process, for [File.ShowHolder].
func (f *File) PrepareHolder(purpose string, shared bool) {
	if f == nil {
		return
	}
	r := newRecord(purpose, shared, 0)
	if index, ok := f.write(firstHolderRecord, r); ok {
		f.prepared = prepared{index, time.Unix(0, r.Time)}
	}
}

// ShowHolder names this process as a holder from now until f is closed.
func (f *File) ShowHolder() {
	if f != nil && !f.prepared.at.IsZero() {
		waited := min(max(time.Since(f.prepared.at).Microseconds(), 0), holderSpacing-1)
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

// Waiters returns a record for each ticket, in order, also for those of stopped
// processes. One that has not named itself gets the zero Record.
func (f *File) Waiters() []Record {
	if f == nil {
		return nil
	}
	byTicket := map[int64]Record{}
	first := int64(reserveOffset + firstWaiterRecord)
	for _, reserved := range f.ownedWithin(first, first+recordCount) {
		if r, ok := f.read(reserved.offset - reserveOffset); ok {
			byTicket[r.Ticket] = r
		}
	}
	var records []Record
	for _, ticket := range f.ownedWithin(f.region+ticketSpacing, f.region+holdersOffset) {
		records = append(records, byTicket[ticket.offset-f.region])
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
