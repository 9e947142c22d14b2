package journal

import (
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

// A move is a file of the directory "moved". It says that the state of an unsaved copy or of a killed
// apply has gone to another place since, where its lineage may be new.
type move struct {
	Version int              `json:"version"`
	To      []backend.Target `json:"to"`
	Leaving string           `json:"leaving,omitempty"`
}

func (j *Journal) movePath(id string) string { return filepath.Join(j.dir, "moved", id+".json") }

// NoteMove takes the ID and the origin of an [Unsaved] or an [Apply].
func (j *Journal) NoteMove(id string, origin *Origin, to backend.Target) error {
	origin.MovedTo = append([]backend.Target{to}, origin.MovedTo...)
	return disk.WriteRecord(j.movePath(id), move{Version: Version, To: origin.MovedTo})
}

// NoteLeaving sets [Origin.Leaving] for those who read it later.
func (j *Journal) NoteLeaving(id, dataDir string) error {
	var stored Origin
	if err := j.readMove(id, &stored); err != nil || stored.Leaving == dataDir {
		return err
	}
	return disk.WriteRecord(j.movePath(id), move{Version, stored.MovedTo, dataDir})
}

func (j *Journal) readMove(id string, origin *Origin) error {
	record, _, err := disk.ReadRecord[move](j.movePath(id), Version)
	origin.MovedTo, origin.Leaving = record.To, record.Leaving
	return err
}

func (j *Journal) forgetMove(id string) { _ = os.Remove(j.movePath(id)) } // alone it means nothing
