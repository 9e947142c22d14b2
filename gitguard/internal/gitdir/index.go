package gitdir

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

// ErrUnknownForm means that git must rewrite the index first, as it must a split or a sparse one.
var ErrUnknownForm = errors.New("the index is damaged, or in a form that only git can read")

// An IndexEntry is one path. Its strings are parts of the index, so that reading a large one allocates little.
type IndexEntry struct {
	Name, Mode string
	// Skipped and AssumeUnchanged keep git from looking at the file.
	Skipped, AssumeUnchanged, Unmerged bool

	fixed string // the file's status when git last wrote or read it whole, and then the object's id
}

// The layout of an entry, from gitformat-index(5).
const (
	changedAt, modifiedAt, inodeAt, modeAt, sizeAt, idAt = 0, 8, 20, 24, 36, 40

	assumeValid, extended, stageMask = 0x8000, 0x4000, 0x3000
	skipWorktree                     = 0x4000
)

// Object returns the id in hex, or "" for the zero entry.
func (e IndexEntry) Object() string {
	return hex.EncodeToString([]byte(e.fixed[min(idAt, len(e.fixed)):]))
}

// SameVersion reports whether two entries have one path, mode and object.
func (e IndexEntry) SameVersion(other IndexEntry) bool {
	return e.Name == other.Name && e.Mode == other.Mode && e.fixed[idAt:] == other.fixed[idAt:]
}

// Changed returns the change time that the file had when git last wrote or read it whole.
func (e IndexEntry) Changed() time.Time { return e.moment(changedAt) }

func (e IndexEntry) moment(at int) time.Time {
	if e.fixed == "" {
		return time.Time{}
	}
	return time.Unix(int64(number(e.fixed[at:])), int64(number(e.fixed[at+4:])))
}

// HasSize reports whether the file is as long as when git last wrote or read it whole.
func (e IndexEntry) HasSize(file disk.Stamp) bool {
	return e.fixed != "" && number(e.fixed[sizeAt:]) == uint32(file.Size)
}

// Describes reports whether the file has not been touched since. The index has its times only if git wrote it
// to its end.
func (e IndexEntry) Describes(file disk.Stamp) bool {
	same := func(stored, found time.Time) bool {
		return found.IsZero() || stored.Equal(found) || stored.Equal(found.Truncate(time.Second))
	}
	return e.HasSize(file) && (file.Inode == 0 || number(e.fixed[inodeAt:]) == uint32(file.Inode)) &&
		same(e.moment(modifiedAt), file.Modified) && same(e.Changed(), file.Changed)
}

// ReadIndex lets a Sync see what differs in a work tree, and start no git. It returns the entries sorted by
// path. idLength is that of an object's id in hex.
func ReadIndex(path string, idLength int) ([]IndexEntry, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, hashLength := string(content), idLength/2
	if len(data) < 12+hashLength || data[:4] != "DIRC" {
		return nil, ErrUnknownForm
	}
	version, count := number(data[4:]), int(number(data[8:]))
	if data = data[12 : len(data)-hashLength]; version < 2 || version > 4 || count < 0 || count > len(data)/idAt {
		return nil, ErrUnknownForm
	}
	entries, previous := make([]IndexEntry, count), ""
	for i := range entries {
		length := entries[i].readFixedPart(data, hashLength)
		if length == 0 {
			return nil, ErrUnknownForm
		}
		if previous, length = readName(data, length, previous, version); length == 0 || length > len(data) {
			return nil, ErrUnknownForm
		}
		entries[i].Name, data = previous, data[length:]
	}
	// An extension in lower case changes what the entries mean.
	for ; len(data) >= 8; data = data[min(8+uint64(number(data[4:])), uint64(len(data))):] {
		if data[0] < 'A' || data[0] > 'Z' {
			return nil, ErrUnknownForm
		}
	}
	return entries, nil
}

func number(data string) uint32 { return binary.BigEndian.Uint32([]byte(data[:4])) }

// readFixedPart returns a length of 0 for one that is cut off.
func (e *IndexEntry) readFixedPart(data string, hashLength int) (length int) {
	flagsAt := idAt + hashLength
	if len(data) < flagsAt+4 {
		return 0
	}
	flags, moreFlags := number(data[flagsAt:])>>16, number(data[flagsAt:])&0xffff
	e.fixed, e.AssumeUnchanged, e.Unmerged = data[:flagsAt], flags&assumeValid != 0, flags&stageMask != 0
	if e.Mode = "100644"; number(data[modeAt:]) != 0o100644 {
		e.Mode = strconv.FormatUint(uint64(number(data[modeAt:])), 8)
	}
	if flags&extended == 0 {
		return flagsAt + 2
	}
	e.Skipped = moreFlags&skipWorktree != 0
	return flagsAt + 4
}

// readName returns where the entry ends, or 0. Version 4 stores how much to drop from the previous name,
// and the others pad an entry to eight bytes.
func readName(data string, at int, previous string, version uint32) (name string, end int) {
	drop := len(previous)
	if version == 4 {
		drop = -1
		for more := true; more && at < len(data) && drop <= len(previous); at++ {
			drop, more = (drop+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
		}
	}
	rest, _, whole := strings.Cut(data[at:], "\x00")
	if !whole || drop < 0 || drop > len(previous) {
		return "", 0
	}
	if end = at + len(rest) + 1; version < 4 {
		end = (end + 7) &^ 7
	}
	return previous[:len(previous)-drop] + rest, end
}

// HasIndex reports whether a git directory has an index that lists anything.
// Git writes an empty one when it tries a failed clone again.
func HasIndex(git string) (bool, error) {
	file, err := os.Open(filepath.Join(git, "index"))
	if disk.IsAbsent(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	var header [12]byte // "DIRC", the version, the number of entries
	if _, err := file.ReadAt(header[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	return [4]byte(header[8:]) != [4]byte{} || isSplit(git), nil
}

// isSplit reports whether the index may keep its entries in a second file.
func isSplit(git string) bool {
	shared, _ := fs.Glob(os.DirFS(git), "sharedindex.*") // the pattern is valid
	return len(shared) > 0
}
