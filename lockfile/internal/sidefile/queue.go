package sidefile

import (
	"errors"
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

// Tick is how often a waiter must call [File.Renew].
const Tick = 100 * time.Millisecond

const (
	// A waiter that has missed this many ticks is stopped or starved of
	// processor time, and is passed over.
	missedTicks = 6

	ticketSpacing = 1 << 18 // the flags take the place of ticket 0
	tickCycle     = ticketSpacing/2 - 1
)

// A Ticket is a place in the queue between processes. It is a byte-range lock
// whose offset is the place and whose length encodes the rest.
type Ticket struct {
	Offset  int64 // 0: no ticket
	Shared  bool
	renewed int64 // in ticks, modulo tickCycle
}

// currentTick goes by the volume's clock, on which all hosts agree.
func (f *File) currentTick() int64 {
	if f.skew == nil {
		f.skew = new(time.Duration)
		if now, err := disk.Now(f.path); err == nil {
			*f.skew = time.Until(now)
		}
	}
	return time.Now().Add(*f.skew).UnixNano() / int64(Tick) % tickCycle
}

func (t Ticket) span() span {
	length := 1 + 2*t.renewed
	if t.Shared {
		length++
	}
	return span{t.Offset, length}
}

func ticketOf(s span) Ticket {
	return Ticket{Offset: s.offset, Shared: s.length%2 == 0, renewed: (s.length - 1) / 2}
}

// validAt tolerates a clock that is a little ahead as well as behind.
func (t Ticket) validAt(now int64) bool {
	age := ((now-t.renewed)%tickCycle + tickCycle) % tickCycle
	return min(age, tickCycle-age) < missedTicks
}

// tickets lists the valid tickets of others, and the offset after all tickets.
func (f *File) tickets() (valid []Ticket, next int64) {
	if f == nil {
		return nil, 0
	}
	next = f.region + ticketSpacing
	for _, owned := range f.ownedWithin(next, f.region+holdersOffset) {
		if t := ticketOf(owned); t.validAt(f.currentTick()) {
			valid = append(valid, t)
		}
		next = owned.offset - owned.offset%ticketSpacing + ticketSpacing
	}
	return valid, next
}

// Waiting returns the valid tickets of others, in order.
func (f *File) Waiting() []Ticket {
	valid, _ := f.tickets()
	return valid
}

// StillWaiting reports whether t is still there, and valid.
func (f *File) StillWaiting(t Ticket) bool {
	owned, ok := f.fd.owned(span{t.Offset, 1})
	return ok && ticketOf(owned).validAt(f.currentTick())
}

// Enqueue takes a ticket, until f is closed, and returns those before it.
// Without write access it gets none, and can still let them go first.
func (f *File) Enqueue(purpose string, shared bool) []Ticket {
	const maxTries = 1000 // each failure is another process that came at the same moment
	if f == nil {
		return nil
	}
	ahead, next := f.tickets()
	end := min(next+maxTries*ticketSpacing, f.region+holdersOffset)
	for ; next < end; next += ticketSpacing {
		mine := Ticket{Offset: next, Shared: shared, renewed: f.currentTick()}
		err := f.fd.own(mine.span())
		if err == nil {
			f.ticket = mine
			f.write(firstWaiterRecord, newRecord(purpose, shared, next-f.region))
			return slices.DeleteFunc(f.Waiting(), func(t Ticket) bool { return t.Offset > next })
		}
		if !errors.Is(err, errRangeTaken) {
			break
		}
	}
	return ahead
}

// Renew keeps the ticket of f valid, if it has one.
func (f *File) Renew() {
	if f == nil || f.ticket.Offset == 0 {
		return
	}
	old := f.ticket.span()
	f.ticket.renewed = f.currentTick()
	if fresh := f.ticket.span(); fresh.length > old.length {
		_ = f.fd.own(fresh) // a failure costs only the place
	} else if fresh.length < old.length {
		f.fd.unlock(span{fresh.offset + fresh.length, old.length - fresh.length})
	}
}

// Watch returns a function that blocks until t is gone, or nil for want of a
// descriptor. The function must be called, and may outlive f.
func (f *File) Watch(t Ticket) func() {
	fd, err := f.fd.duplicate()
	if err != nil {
		return nil
	}
	return func() {
		fd.share(span{t.Offset, 1}, true)
		fd.unlock(span{t.Offset, 1})
		fd.close()
	}
}
