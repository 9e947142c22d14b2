package lockfile

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// A Status says who held a lock a moment ago, and who waited for it. It is for
// people to read: only holding a lock proves that nobody else does.
type Status struct {
	// Held is also true if no holder is known by name: see [Holder].
	Held bool

	// Holders are those that are known, the longest-standing first.
	Holders []Holder

	// Waiters are in the order of the queue. Of the goroutines of one process
	// only the first shows. One that is not known by name is the zero Holder.
	Waiters []Holder
}

// Inspect returns the status of the lock at path. It creates nothing and does
// not queue. A missing file has the zero Status; one that cannot be read, or
// whose side file cannot, is an error.
//
// If no holder is known, it takes a free lock for an instant. [Options.NoWait]
// looks twice, so only calling Inspect in a tight loop can make that fail.
func Inspect(path string) (Status, error) {
	if path == "" {
		return Status{}, annotate(`""`, errEmptyPath)
	}
	status, err := inspect(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrReplaced) {
		return Status{}, nil
	}
	return status, annotate(path, explain(err))
}

func inspect(path string) (Status, error) {
	file, err := findFresh(path)
	if err != nil {
		return Status{}, err
	}
	side, err := openToInspect(file.resolved, file.id.inode)
	if err != nil {
		return Status{}, err
	}
	defer side.Close()
	status := Status{Held: true, Holders: oldestFirst(side.Holders()), Waiters: describe(side.Waiters())}
	for started := time.Now(); len(status.Holders) == 0; time.Sleep(retryPause) {
		free, err := file.isFree()
		if err != nil {
			return Status{}, err
		}
		if status.Held = !free; free || time.Since(started) >= patienceFor(file) {
			break
		}
	}
	return status, nil
}

// InspectSlots is [Inspect] for a directory of [AcquireSlot], whatever the
// number of slots. Held means that any slot is, and each held slot has an entry
// in Holders, if only the zero Holder.
func InspectSlots(dir string) (Status, error) {
	if dir == "" {
		return Status{}, annotate(`""`, errEmptyPath)
	}
	if err := disk.Refresh(dir); err != nil {
		return Status{}, annotate(dir, err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Status{}, annotate(dir, err)
	}
	var all Status
	for _, entry := range entries {
		number, isSlot := strings.CutPrefix(entry.Name(), slotPrefix)
		index, err := strconv.ParseUint(number, 10, 32)
		if !isSlot || err != nil {
			continue
		}
		slot, err := Inspect(inside(dir, entry.Name()))
		if err != nil {
			return Status{}, err
		}
		if slot.Held {
			holderOrUnknown := append(slot.Holders, Holder{})[0]
			all.Held, all.Holders = true, append(all.Holders, holderOrUnknown)
		}
		// Each n has a queue, and who is in it has tried the slot n-1.
		queue, err := openToInspect(inside(dir, slotQueue), index+1)
		if err != nil {
			return Status{}, annotate(dir, err)
		}
		all.Waiters = append(all.Waiters, describe(queue.Waiters())...)
		queue.Close()
	}
	slices.SortStableFunc(all.Holders, func(a, b Holder) int { return a.Since.Compare(b.Since) })
	return all, nil
}

// openToInspect returns nil, and no error, if there is no side file of ours.
func openToInspect(lockPath string, key uint64) (*sidefile.File, error) {
	side, err := sidefile.Open(lockPath, key, false)
	notOurs := errors.Is(err, sidefile.ErrForeign) || errors.Is(err, errors.ErrUnsupported)
	if err == nil || errors.Is(err, fs.ErrNotExist) || notOurs {
		return side, nil
	}
	return nil, &fs.PathError{Op: "read", Path: sidefile.Path(lockPath), Err: err}
}

// CheckVolume reports whether a lock in dir, which need not exist yet, excludes
// everyone who can reach dir. The error matches [errors.ErrUnsupported], and
// names the mount option or the file system, if locks stay on this host (NFS
// with nolock or local_lock, most FUSE mounts) or do not work at all. Any other
// error means that it could not tell.
//
// [Acquire] works on such a volume, since one host may rely on it. But there a
// free lock is no evidence that a process on another host has ended.
func CheckVolume(dir string) error {
	if dir == "" {
		return annotate(`""`, errEmptyPath)
	}
	return annotate(dir, disk.CheckLocks(dir))
}
