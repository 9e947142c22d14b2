package alive

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/disk"
)

// AddWitness makes the new directory dir speak for the run. Call it at most once,
// before the Hold is passed on.
//
// On a network volume a free lock does not prove a run dead. The server also frees
// the locks of a host that is merely cut off from it, whose tool goes on working.
// So there the run also holds a file in dir open, and has deleted it. NFS keeps
// such a file under another name, and only the run's own host removes that, once
// the last process has closed it. An empty directory is thus that host's word
// that the run is over.
//
// Where there can be no witness there is no dir, which only narrows what is proven.
func (h *Hold) AddWitness(dir string, dirMode, fileMode os.FileMode) {
	if disk.MkdirAll(dir, dirMode) != nil {
		_ = os.Remove(dir) // an empty one would say that the run is over
		return
	}
	file, err := disk.OpenFile(filepath.Join(dir, "open"), os.O_RDWR|os.O_CREATE, fileMode)
	if err == nil {
		err = os.Remove(file.Name())
	}
	// Other kinds of volume keep no name, and the directory would be empty too soon.
	if kept, _ := os.ReadDir(dir); err != nil || len(kept) == 0 {
		_ = errors.Join(file.Close(), os.RemoveAll(dir))
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.witness = file
}

// AskWitness returns Gone if the run's own host has said so: see [Hold.AddWitness].
// Left may also be a host that has lost its power. For a run that has no witness,
// the answer is Unknown and the error matches [os.ErrNotExist].
func AskWitness(dir string) (Answer, error) {
	refreshErr := disk.Refresh(dir)
	kept, err := os.ReadDir(dir)
	switch {
	case err != nil:
		return Unknown, err
	case len(kept) > 0:
		return Left, nil
	case refreshErr != nil:
		return Unknown, refreshErr
	}
	return Gone, nil
}
