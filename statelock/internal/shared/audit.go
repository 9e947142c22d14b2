package shared

import (
	"cmp"
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
)

const (
	// maxEntries bounds the requests of one reading of the audit log.
	maxEntries = 2000
	// claimTries is how often runners that claim at the same moment step back and try again.
	claimTries = 4
)

func unique() string { return strings.ToLower(rand.Text()[:13]) }

// Audit adds an entry of the journal's log to the store's.
func (s *Session) Audit(ctx context.Context, entry journal.Entry) error {
	name := entriesPrefix + entry.Time.UTC().Format("20060102-150405.000") + "-" + unique()
	return s.put(ctx, shortPatience, name, encode(entry, nil))
}

// Entries returns the newest of the store's log.
func (s *Session) Entries(ctx context.Context) ([]journal.Entry, error) {
	names, err := s.list(ctx, longPatience, entriesPrefix)
	slices.Sort(names)
	names = names[max(0, len(names)-maxEntries):]
	entries := make([]journal.Entry, len(names))
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	readErr := inParallel(len(names), func(i int) error {
		data, found, err := s.get(ctx, shortPatience, names[i])
		if found {
			entries[i], _, err = decode[journal.Entry](names[i], data)
		} else if err != nil {
			giveUp(err)
		}
		return err
	})
	return slices.DeleteFunc(entries, func(entry journal.Entry) bool { return entry.Version == 0 }), cmp.Or(err, readErr)
}

// A claim says who has taken on the release of a lock.
type claim struct {
	Version int       `json:"version"`
	By      string    `json:"by"`
	Time    time.Time `json:"time"`
}

// Claim reports whether this call alone may release the lock. Where force-unlock does not check the ID, a
// second release would free the next holder's.
//
// Each runner puts a claim and then lists them all, so of any two at least one sees the other's. One that is not
// alone takes its own back. The winner's stays for good, since a rival may be slow by any amount.
func (s *Session) Claim(ctx context.Context, lockID, by string) (alone bool, err error) {
	prefix := claimsPrefix + digest(lockID) + "/"
	for range claimTries {
		own, began := prefix+unique(), time.Now()
		var all []string
		if err = s.put(ctx, shortPatience, own, encode(claim{journal.Version, by, began.UTC()}, nil)); err == nil {
			all, err = s.list(ctx, shortPatience, prefix)
		}
		if err == nil && slices.Equal(all, []string{own}) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.claimed = own
			return true, nil
		}
		if err = cmp.Or(err, s.delete(context.WithoutCancel(ctx), own)); err != nil {
			return false, err
		}
		pace.Sleep(ctx, mathrand.N(4*time.Since(began)+50*time.Millisecond))
	}
	return false, ctx.Err()
}

// Unclaim takes back the last claim that was won, if there is one. Its release must not have begun.
func (s *Session) Unclaim(ctx context.Context) error {
	s.mu.Lock()
	own := s.claimed
	s.claimed = ""
	s.mu.Unlock()
	if own == "" {
		return nil
	}
	return s.delete(ctx, own)
}
