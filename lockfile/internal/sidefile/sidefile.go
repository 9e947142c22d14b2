// Package sidefile keeps NAME.procsafe, the file beside a lock file through
// which processes queue and name themselves.
//
// Whatever is live is a byte-range lock on that file, far beyond its content,
// so it ends with its process and needs no disk space. Nothing here excludes
// anybody: a failure costs order or a name. Other versions of the library rely
// on every number, which docs/formats/lockfile.md lists.
package sidefile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	suffix      = ".procsafe"
	maxNameSize = 255

	headerPrefix = "procsafe-lockfile "
	header       = headerPrefix + "1\n"
	headerSize   = 64

	// Each inode has a region of its own, so that the users of a replaced
	// lock file are not in the way of those of the new one. Its first half has
	// the flags and the tickets, and its second the holders.
	regionSize  = 1 << 50
	regionCount = 4093
)

// ErrForeign means that the file has a newer format, or is no side file.
var ErrForeign = errors.New("it is left alone")

var errRangeTaken = errors.New("range is locked")

// A span is a range of bytes. A length of 0 reaches to infinity.
type span struct{ offset, length int64 }

// A File is one descriptor of a side file. Nil is a side file that could not
// be used, in which nobody waits or holds.
type File struct {
	path      string
	fd        rangeFile
	region    int64
	hasHeader bool
	ticket    Ticket         // from Enqueue
	prepared  prepared       // from PrepareHolder
	skew      *time.Duration // from this host's clock to the volume's; nil until it is needed
}

// Path returns the name of a lock file's side file.
func Path(lockPath string) string {
	dir, name := filepath.Split(lockPath)
	if len(name)+len(suffix) > maxNameSize {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return dir + name + suffix
}

// Open opens the side file of a lock, with the region that key selects.
func Open(lockPath string, key uint64, writable bool) (*File, error) {
	path := Path(lockPath)
	fd, err := openRangeFile(path, writable)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, fd: fd, region: int64(1+key%regionCount) * regionSize}
	if err := f.checkHeader(); err != nil {
		fd.close()
		return nil, err
	}
	return f, nil
}

// RemoveIdle deletes one side file in dir that nobody is using, and reports
// whether there was any. The next user of its lock makes a new one.
func RemoveIdle(dir string) bool {
	entries, _ := os.ReadDir(dir) // what it could read will do
	for _, entry := range entries {
		name, isSide := strings.CutSuffix(entry.Name(), suffix)
		if !isSide {
			continue
		}
		f, err := Open(dir+string(os.PathSeparator)+name, 0, false)
		if err != nil {
			continue
		}
		idle := !f.fd.inUse(span{})
		if f.Close(); idle && os.Remove(f.path) == nil {
			return true
		}
	}
	return false
}

// checkHeader refuses a file that is not ours, and starts an empty one.
func (f *File) checkHeader() error {
	start, err := f.fd.readAt(make([]byte, headerSize), 0)
	switch {
	case err != nil:
		return err
	case bytes.HasPrefix(start, []byte(header)):
		f.hasHeader = true
	case strings.HasPrefix(header, string(bytes.TrimRight(start, "\x00"))): // new, or torn
		f.hasHeader = f.fd.writeAt([]byte(header), 0)
	case bytes.HasPrefix(start, []byte(headerPrefix)):
		version, _, _ := bytes.Cut(start[len(headerPrefix):], []byte("\n"))
		return fmt.Errorf("it has format version %q, and this program knows only version 1: %w", version, ErrForeign)
	default:
		return fmt.Errorf("it was not written by procsafe: %w", ErrForeign)
	}
	return nil
}

// ownedWithin lists, in order, the spans in [from, to) that others own.
func (f *File) ownedWithin(from, to int64) []span {
	if from >= to {
		return nil
	}
	found, ok := f.fd.owned(span{from, to - from})
	if !ok || found.length <= 0 || found.offset < from || found.length > to-found.offset {
		return nil // nothing, or nothing that this package would lock
	}
	spans := append(f.ownedWithin(from, found.offset), found)
	return append(spans, f.ownedWithin(found.offset+found.length, to)...)
}

// A Flag gives a reason why the kernel may report the lock as taken though
// nobody holds it.
type Flag int64

// The flags.
const (
	ForkedCopy Flag = 0 // a child between fork and exec has a copy of a released lock
	BriefHold  Flag = 1 // a cancelled wait, or one who only looks, takes the lock to drop it at once
)

// Raise shows flag to others until f is closed.
func (f *File) Raise(flag Flag) {
	if f != nil {
		f.fd.share(span{f.region + int64(flag), 1}, false)
	}
}

// Raised reports whether another descriptor shows flag.
func (f *File) Raised(flag Flag) bool {
	return f != nil && f.fd.inUse(span{f.region + int64(flag), 1})
}

// Close ends all that f shows. It unlocks first, because a child between fork
// and exec keeps a descriptor's locks alive. For the same reason [ForkedCopy],
// which it does not unlock, lasts exactly as long as such a child.
func (f *File) Close() {
	if f != nil {
		f.fd.unlock(span{0, f.region})
		f.fd.unlock(span{f.region + int64(ForkedCopy) + 1, 0})
		f.fd.close()
	}
}
