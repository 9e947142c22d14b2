package lockfile

import (
	"errors"
	"slices"
	"time"
)

const (
	// The first half of a region is cut into cells. The first has the marks;
	// each of the others has room for one ticket.
	cellSize = 1 << 18

	// A waiter renews its ticket every beat, and is passed over after it has
	// missed a few: it is stopped, or starved of processor time.
	beat        = 100 * time.Millisecond
	missedBeats = 6
	beatCycle   = cellSize/2 - 1
)

// A ticket is a place in the queue between processes: a lock on the start of
// a cell. Its length tells the rest, so that queueing needs no disk space.
type ticket struct {
	offset  int64 // 0: no ticket
	shared  bool
	renewed int64 // in beats, modulo beatCycle
}

func currentBeat() int64 { return time.Now().UnixNano() / int64(beat) % beatCycle }

func (t ticket) span() span {
	length := 1 + 2*t.renewed
	if t.shared {
		length++
	}
	return span{t.offset, length}
}

func ticketOf(s span) ticket {
	return ticket{offset: s.offset, shared: s.length%2 == 0, renewed: (s.length - 1) / 2}
}

// validAt tolerates a clock that is a little ahead as well as behind.
func (t ticket) validAt(now int64) bool {
	age := ((now-t.renewed)%beatCycle + beatCycle) % beatCycle
	return min(age, beatCycle-age) < missedBeats
}

// tickets lists the valid tickets of others, and the cell after all tickets.
func (s *sideFile) tickets() (valid []ticket, next int64) {
	next = s.region + cellSize
	for _, owned := range s.ownedWithin(next, s.region+vouchOffset) {
		if t := ticketOf(owned); t.validAt(currentBeat()) {
			valid = append(valid, t)
		}
		next = owned.offset - owned.offset%cellSize + cellSize
	}
	return valid, next
}

func (s *sideFile) waiting() []ticket {
	if s == nil {
		return nil
	}
	valid, _ := s.tickets()
	return valid
}

func (s *sideFile) stillWaiting(t ticket) bool {
	owned, ok := s.file.owned(span{t.offset, 1})
	return ok && ticketOf(owned).validAt(currentBeat())
}

// takeTicket joins the queue. One who cannot, for want of write access, gets
// no ticket, and still lets those ahead go first.
func (s *sideFile) takeTicket(shared bool) (mine ticket, ahead []ticket) {
	if s == nil {
		return ticket{}, nil
	}
	// Each failure is another process that came at the same moment.
	const maxTries = 1000
	ahead, next := s.tickets()
	for try := 0; try < maxTries && next < s.region+vouchOffset; try, next = try+1, next+cellSize {
		mine = ticket{offset: next, shared: shared, renewed: currentBeat()}
		err := s.file.own(mine.span())
		if err == nil {
			s.locked = true
			if try > 0 {
				ahead = slices.DeleteFunc(s.waiting(), func(t ticket) bool { return t.offset > next })
			}
			return mine, ahead
		}
		if !errors.Is(err, errRangeTaken) {
			break
		}
	}
	return ticket{}, ahead
}

func (s *sideFile) renew(t ticket) ticket {
	now := currentBeat()
	if t.offset == 0 || t.renewed == now {
		return t
	}
	old := t.span()
	t.renewed = now
	fresh := t.span()
	if fresh.length > old.length {
		_ = s.file.own(fresh) // a failure costs only the place
	} else {
		s.file.unlock(span{fresh.offset + fresh.length, old.length - fresh.length})
	}
	return t
}

// watcher returns a function that blocks until t is gone. It must be called,
// and may outlive s.
func (s *sideFile) watcher(t ticket) func() {
	file, err := s.file.duplicate()
	if err != nil {
		return func() {}
	}
	return func() {
		file.share(span{t.offset, 1}, true)
		file.unlock(span{t.offset, 1})
		file.close()
	}
}
