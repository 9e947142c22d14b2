package gitdir

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

// ErrUnknownForm means that git must rewrite the index first, as it must a split or a sparse one.
var ErrUnknownForm = errors.New("the index is damaged, or in a form that only git can read")

// An IndexEntry is one path.
type IndexEntry struct {
	Mode, Object string

	// Skipped and AssumeUnchanged keep git from looking at the file.
	Skipped, AssumeUnchanged, Unmerged bool

	// Changed and the rest are of the file, when git last wrote or read it whole.
	Changed, modified time.Time
	inode, size       uint32
}

// Describes reports whether the file has not been touched since. The index has its times only if git wrote it
// to its end.
func (e IndexEntry) Describes(file disk.Stamp) bool {
	same := func(stored, found time.Time) bool {
		return found.IsZero() || stored.Equal(found) || stored.Equal(found.Truncate(time.Second))
	}
	return e.size == uint32(file.Size) && (file.Inode == 0 || e.inode == uint32(file.Inode)) &&
		same(e.modified, file.Modified) && same(e.Changed, file.Changed)
}

// The layout of an entry, from gitformat-index(5).
const (
	statLength = 40

	assumeValid, extended, stageMask = 0x8000, 0x4000, 0x3000
	skipWorktree                     = 0x4000
)

// ReadIndex lets a Sync see what differs in a work tree, and start no git. It returns the entries by path.
// idLength is that of an object's id in hex.
func ReadIndex(path string, idLength int) (map[string]IndexEntry, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	hashLength := idLength / 2
	if len(data) < 12+hashLength || string(data[:4]) != "DIRC" {
		return nil, ErrUnknownForm
	}
	version, count := number(data[4:]), int(number(data[8:]))
	if data = data[12 : len(data)-hashLength]; version < 2 || version > 4 || count < 0 || count > len(data) {
		return nil, ErrUnknownForm
	}
	entries, name := make(map[string]IndexEntry, count), ""
	for range count {
		entry, length := readFixedPart(data, hashLength)
		if length == 0 {
			return nil, ErrUnknownForm
		}
		if name, length = readName(data, length, name, version); length == 0 || length > len(data) {
			return nil, ErrUnknownForm
		}
		entries[name], data = entry, data[length:]
	}
	// An extension in lower case changes what the entries mean.
	for ; len(data) >= 8; data = data[min(8+uint64(number(data[4:])), uint64(len(data))):] {
		if data[0] < 'A' || data[0] > 'Z' {
			return nil, ErrUnknownForm
		}
	}
	return entries, nil
}

func number(data []byte) uint32 { return binary.BigEndian.Uint32(data) }

// readFixedPart returns a length of 0 for one that is cut off.
func readFixedPart(data []byte, hashLength int) (entry IndexEntry, length int) {
	if length = statLength + hashLength + 2; len(data) < length+2 {
		return entry, 0
	}
	moment := func(at int) time.Time { return time.Unix(int64(number(data[at:])), int64(number(data[at+4:]))) }
	flags := binary.BigEndian.Uint16(data[length-2:])
	entry = IndexEntry{
		Mode: strconv.FormatUint(uint64(number(data[24:])), 8), Object: hex.EncodeToString(data[statLength : length-2]),
		AssumeUnchanged: flags&assumeValid != 0, Unmerged: flags&stageMask != 0,
		Changed: moment(0), modified: moment(8), inode: number(data[20:]), size: number(data[36:]),
	}
	if flags&extended != 0 {
		entry.Skipped, length = binary.BigEndian.Uint16(data[length:])&skipWorktree != 0, length+2
	}
	return entry, length
}

// readName returns where the entry ends, or 0. Version 4 stores how much to drop from the previous name,
// and the others pad an entry to eight bytes.
func readName(data []byte, at int, previous string, version uint32) (name string, end int) {
	drop := len(previous)
	if version == 4 {
		drop = -1
		for more := true; more && at < len(data) && drop <= len(previous); at++ {
			drop, more = (drop+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
		}
	}
	rest, _, whole := bytes.Cut(data[at:], []byte{0})
	if !whole || drop < 0 || drop > len(previous) {
		return "", 0
	}
	if end = at + len(rest) + 1; version < 4 {
		end = (end + 7) &^ 7
	}
	return previous[:len(previous)-drop] + string(rest), end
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
