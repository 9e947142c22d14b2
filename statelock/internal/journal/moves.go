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
}

func (j *Journal) movePath(id string) string { return filepath.Join(j.dir, "moved", id+".json") }

// NoteMove takes the ID and the origin of an [Unsaved] or an [Apply].
func (j *Journal) NoteMove(id string, origin *Origin, to backend.Target) error {
	origin.MovedTo = append([]backend.Target{to}, origin.MovedTo...)
	return disk.WriteRecord(j.movePath(id), move{Version, origin.MovedTo})
}

func (j *Journal) readMove(id string, origin *Origin) error {
	record, _, err := disk.ReadRecord[move](j.movePath(id), Version)
	origin.MovedTo = record.To
	return err
}

func (j *Journal) forgetMove(id string) { _ = os.Remove(j.movePath(id)) } // alone it means nothing
