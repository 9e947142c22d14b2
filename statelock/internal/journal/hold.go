package journal

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/internal/groupdir"
	"github.com/procsafe/procsafe/internal/volume"
	"github.com/procsafe/procsafe/lockfile"
)

// On a network volume a free slot does not prove a run dead. The server also frees
// the locks of a host that is merely cut off from it, whose tool goes on working on
// the state. So there each run has a witness: a file that it holds open, and has
// deleted. NFS keeps such a file under another name, and only the run's own host
// removes that, once the last process has closed it. An empty directory is thus
// that host's word that the run is over.
const witnessesDir = "witnesses"

// A Hold is what a run's processes keep open, as proof that they live.
type Hold struct {
	slot    *lockfile.Lock
	witness *os.File // nil on a local disk
}

// Files returns the descriptors for the tool to inherit, if it can.
func (h *Hold) Files() []*os.File {
	if h.slot.File() == nil {
		return nil
	}
	return slices.DeleteFunc([]*os.File{h.slot.File(), h.witness}, func(file *os.File) bool { return file == nil })
}

// Release closes this process's descriptors. It may be called again.
func (h *Hold) Release() {
	_ = h.witness.Close() // nothing was written
	_ = h.slot.Release()  // a replaced file is found by the next sweep
}

// newWitness returns nil if there can be none, which only narrows what is proven.
func (s *State) newWitness(run Run) *os.File {
	dir := filepath.Join(s.dir, witnessesDir, run.ID)
	if !volume.IsRemote(s.dir) || groupdir.MkdirAll(dir, dirMode) != nil {
		return nil
	}
	file, err := groupdir.OpenFile(filepath.Join(dir, "open"), os.O_RDWR|os.O_CREATE, fileMode)
	if err == nil {
		err = os.Remove(file.Name())
	}
	// Other kinds of volume keep no name, and the directory would be empty too soon.
	if kept, _ := readDir(dir); err != nil || len(kept) == 0 {
		_ = errors.Join(file.Close(), os.RemoveAll(dir))
		return nil
	}
	return file
}

// hearWitnesses sets [Run.Unconfirmed], and deletes the witnesses of forgotten runs.
func (l *Ledger) hearWitnesses() {
	if !volume.IsRemote(l.state.dir) {
		return
	}
	witnesses := filepath.Join(l.state.dir, witnessesDir)
	for i, run := range l.Runs {
		dir := filepath.Join(witnesses, filepath.Base(run.ID))
		refreshErr := volume.Refresh(dir)
		kept, err := os.ReadDir(dir)
		if isMissing(err) && run.isOfThisHost() {
			continue // the process table can speak for it
		}
		l.Runs[i].Unconfirmed = len(kept) > 0 || errors.Join(refreshErr, err) != nil
	}
	entries, _ := readDir(witnesses) // the next sweep tries again
	for _, entry := range entries {
		if l.index(entry.Name()) < 0 && l.Check() == nil {
			_ = os.RemoveAll(filepath.Join(witnesses, entry.Name()))
		}
	}
}
