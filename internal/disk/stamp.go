package disk

import (
	"io/fs"
	"time"
)

// Tick bounds how far file times lag the clock: one jiffy at 100 Hz.
const Tick = 10 * time.Millisecond

// A Stamp identifies a file in one state. The inode alone does not: ext4 hands
// a freed one to the very next file. What a system does not report is zero.
type Stamp struct {
	Inode                   uint64
	Size                    int64
	Mode                    fs.FileMode // what is neither a file, a directory nor a link is irregular
	Owner                   int         // -1: unknown
	Modified, Changed, Born time.Time
}

// StampOf stamps the file at path, and not what it may link to. It asks the server, so that
// another host's new file does not pass for the one that had its name.
func StampOf(path string) (Stamp, error) {
	if err := Refresh(path); err != nil {
		return Stamp{}, err
	}
	stamp, err := Lstat(path)
	if err == nil {
		stamp.Born, err = birth(path)
	}
	return stamp, err
}

// Same reports whether nothing has touched or replaced the file between two stamps.
func (s Stamp) Same(other Stamp) bool {
	return s.Inode == other.Inode && s.Size == other.Size &&
		s.Modified.Equal(other.Modified) && s.Changed.Equal(other.Changed) && s.Born.Equal(other.Born)
}

// Unsettled returns how much longer a new file could get the same times.
func (s Stamp) Unsettled(now time.Time) time.Duration {
	resolution := 2 * Tick
	if s.Changed.Nanosecond() == 0 { // a file system that counts whole seconds
		resolution += time.Second
	}
	return min(max(s.Changed.Add(resolution).Sub(now), 0), resolution)
}

// HasOtherNames reports whether a file has further hard links, so that deleting it would free nothing.
func HasOtherNames(info fs.FileInfo) bool { return NameCount(info) > 1 }
