package lockfile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
)

// The layout of a side file, which docs/formats/lockfile.md describes. Other
// versions of this package rely on every number.
const (
	sideSuffix  = ".procsafe"
	maxNameSize = 255

	headerPrefix = "procsafe-lockfile "
	header       = headerPrefix + "1\n"
	headerSize   = 64

	// Byte-range locks lie far beyond the content. Each inode has a region
	// of its own, so that the users of a replaced lock file are not in the
	// way of those of the new one.
	regionSize  = 1 << 50
	regionCount = 4093
)

// A mark is a byte of a region that is locked, shared, by those who may have
// the lock without holding it.
type mark int64

const (
	markForked    mark = 0 // by forked copies of a released, inheritable lock
	markAbandoned mark = 1 // by cancelled waits
)

// A span is a range of bytes. A length of 0 reaches to infinity.
type span struct{ offset, length int64 }

var errRangeTaken = errors.New("range is locked")

// A sideFile is one user's view of the queue and the holders of a lock. Its
// state is in byte-range locks, which die with their owner. It is advisory:
// nil is a side file that could not be used, in which nobody waits or holds.
type sideFile struct {
	file      rangeFile
	region    int64
	hasHeader bool
	locked    bool // this descriptor may have a range locked
}

func sidePath(lockPath string) string {
	dir, name := filepath.Split(lockPath)
	if len(name)+len(sideSuffix) > maxNameSize {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return dir + name + sideSuffix
}

// openSideFile opens the side file of a lock, with the region that key selects.
func openSideFile(lockPath string, key uint64, log *slog.Logger) *sideFile {
	path := sidePath(lockPath)
	file, err := openOrCreateRangeFile(path)
	if err != nil {
		log.Debug("locking without a side file", "path", path, "reason", err)
		return nil
	}
	side, err := newSideFile(file, key)
	if err != nil {
		log.Info("locking without a side file", "path", path, "reason", err)
	}
	return side
}

// peekSideFile is openSideFile for one who only looks, and so creates nothing.
func peekSideFile(lockPath string, key uint64) *sideFile {
	file, err := openRangeFile(sidePath(lockPath), false)
	if err != nil {
		return nil
	}
	side, _ := newSideFile(file, key) // whoever locks reports it
	return side
}

func newSideFile(file rangeFile, key uint64) (*sideFile, error) {
	side := &sideFile{file: file, region: int64(1+key%regionCount) * regionSize}
	if err := side.checkHeader(); err != nil {
		file.close()
		return nil, err
	}
	return side, nil
}

func openOrCreateRangeFile(path string) (rangeFile, error) {
	file, err := openRangeFile(path, true)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createEmpty(path); err != nil {
			return file, err
		}
		file, err = openRangeFile(path, true)
	}
	if err != nil {
		return openRangeFile(path, false)
	}
	return file, nil
}

// checkHeader refuses a file that is not ours, and starts an empty one.
func (s *sideFile) checkHeader() error {
	start, err := s.file.readAt(make([]byte, headerSize), 0)
	switch {
	case err != nil:
		return err
	case bytes.HasPrefix(start, []byte(header)):
		s.hasHeader = true
	case strings.HasPrefix(header, string(bytes.TrimRight(start, "\x00"))): // new, or torn
		s.hasHeader = s.file.writeAt([]byte(header), 0)
	case bytes.HasPrefix(start, []byte(headerPrefix)):
		version, _, _ := bytes.Cut(start[len(headerPrefix):], []byte("\n"))
		return fmt.Errorf("it has format version %q, and this program knows only version 1", version)
	default:
		return errors.New("it was not written by procsafe")
	}
	return nil
}

// ownedWithin lists, in order, the spans in [from, to) that others own.
func (s *sideFile) ownedWithin(from, to int64) []span {
	if from >= to {
		return nil
	}
	found, ok := s.file.owned(span{from, to - from})
	if !ok || found.length <= 0 || found.offset < from || found.length > to-found.offset {
		return nil // nothing, or nothing that this package would lock
	}
	spans := append(s.ownedWithin(from, found.offset), found)
	return append(spans, s.ownedWithin(found.offset+found.length, to)...)
}

func (s *sideFile) mark(m mark) {
	if s != nil {
		s.locked = true
		s.file.share(span{s.region + int64(m), 1}, false)
	}
}

func (s *sideFile) marked(m mark) bool {
	return s != nil && s.file.inUse(span{s.region + int64(m), 1})
}

// close unlocks first, because a child between fork and exec keeps the
// descriptor's locks alive.
func (s *sideFile) close() {
	if s == nil {
		return
	}
	if s.locked {
		s.file.unlock(span{})
	}
	s.file.close()
}

// closeLeavingMark leaves markForked to exactly those children.
func (s *sideFile) closeLeavingMark() {
	if s == nil {
		return
	}
	s.file.unlock(span{s.region + int64(markForked) + 1, 0})
	s.file.unlock(span{0, s.region})
	s.file.close()
}
