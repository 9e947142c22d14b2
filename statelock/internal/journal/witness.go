package journal

import (
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

// witnessesDir has a directory for each run on a network volume, where a free run lock
// does not prove a run dead: see [alive.Hold.AddWitness].
const witnessesDir = "witnesses"

func (l *Ledger) addWitness(hold *alive.Hold, run Run) {
	if disk.IsRemote(l.state.dir) {
		hold.AddWitness(filepath.Join(l.state.dir, witnessesDir, run.ID), disk.DirMode, disk.FileMode)
	}
}

// hearWitnesses sets [Run.Unconfirmed], and deletes the witnesses of forgotten runs.
func (l *Ledger) hearWitnesses() {
	if !disk.IsRemote(l.state.dir) {
		return
	}
	witnesses := filepath.Join(l.state.dir, witnessesDir)
	for i, run := range l.Runs {
		answer, err := alive.AskWitness(filepath.Join(witnesses, filepath.Base(run.ID)))
		if disk.IsAbsent(err) && run.isOfThisHost() {
			continue // the process table can speak for it
		}
		l.Runs[i].Unconfirmed = answer != alive.Gone
	}
	entries, _ := disk.ReadDir(witnesses) // the next sweep tries again
	for _, entry := range entries {
		if l.index(entry.Name()) < 0 && l.gate.Check() == nil {
			_ = os.RemoveAll(filepath.Join(witnesses, entry.Name()))
		}
	}
}
