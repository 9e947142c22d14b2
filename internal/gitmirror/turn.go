package gitmirror

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	// servedFile says which request the source last answered. Writing it also
	// dates the mirror's last use.
	servedFile  = "procsafe.served"
	servedLimit = 100

	// patience outlasts a server that counts a large repository's objects.
	patience = 15 * time.Second
)

// A turn is the right to change a family's mirrors. It is held while the source
// is asked, so that those who come meanwhile do not download the same. They
// then ask side by side, rather than each after the other.
type turn struct {
	lock    *lockfile.Lock
	path    string // of the lock
	mirror  string
	request string
	onEntry string // what servedFile held before the wait
	waited  time.Duration
}

func (s Store) awaitTurn(ctx context.Context, k key, request string) (*turn, error) {
	t := &turn{path: s.path(turnsDir, k.family), mirror: s.path(k.dirName()), request: shelf.Digest(request)}
	if err := disk.MkdirAll(s.path(turnsDir), disk.DirMode); err != nil {
		return nil, err
	}
	s.makePrivate()
	t.onEntry = t.lastServed()
	var since time.Time
	onWait := func(holder lockfile.Holder) {
		since = time.Now()
		s.Log.InfoContext(ctx, "waiting for another fetch into the mirror", "path", t.mirror, "holder", holder.String())
	}
	var err error
	t.lock, err = lockfile.Acquire(ctx, t.path, lockfile.Options{Purpose: "fetching " + k.name, OnWait: onWait})
	if !since.IsZero() {
		t.waited = time.Since(since)
	}
	return t, err
}

// lastServed may fail to read: that only makes callers take more turns.
func (t *turn) lastServed() string {
	text, _ := disk.ReadFresh(filepath.Join(t.mirror, servedFile), servedLimit)
	return string(text)
}

// servedMeanwhile reports whether the same request was answered during the wait.
func (t *turn) servedMeanwhile() bool {
	last := t.lastServed()
	return last != t.onEntry && strings.HasPrefix(last, t.request)
}

// finish tells those who wait that the mirror has the answer, and lets them in.
func (t *turn) finish() error {
	defer t.release()
	if t.lock.Check() != nil {
		return nil // the turn is another's
	}
	served := t.request + " " + rand.Text() + "\n"
	return disk.ReplaceUnflushed(filepath.Join(t.mirror, servedFile), []byte(served), disk.FileMode)
}

func (t *turn) release() { _ = t.lock.Release() } // what needed the lock has checked it

// retake reports whether the turn is still held, or was free to be taken again.
func (t *turn) retake(ctx context.Context) bool {
	if t.lock.Check() == nil {
		return true
	}
	t.release()
	lock, err := lockfile.Acquire(ctx, t.path, lockfile.Options{NoWait: true, Purpose: "updating a mirror"})
	if err == nil {
		t.lock = lock
	}
	return err == nil
}

// during calls download, and gives up the turn if dir stops growing, so that a
// stalled connection holds up nobody else. Git indexes what it has received in
// silence, so the patience grows with the time that the download has taken.
func (t *turn) during(dir string, download func() error) error {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		began, size := time.Now(), int64(0)
		for wait := patience; ; wait = time.Since(began) {
			select {
			case <-done:
				return
			case <-time.After(wait):
			}
			before := size
			if size = disk.Size(dir); size == before {
				t.release()
				return
			}
		}
	}()
	defer func() { close(done); <-stopped }()
	return download()
}
