// Package watchdog stops a run when its runner dies.
//
// The watchdog is a second process, with the same stop engine. It follows the run
// through a pipe from the runner, whose end tells it that the runner is gone.
// Pdeathsig cannot serve: it reaches the leader alone, and never escalates.
//
// It is also a witness. It leads a session of its own, so a signal that reaches it
// was sent to every process of the job, and the tool needs none from us.
package watchdog

import (
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/proctable"
)

// protocol is the version of the messages. The program that a runner names may be
// of another release.
const protocol = 1

// Config is the first message to a watchdog: which run to stop, and how.
type Config struct {
	Protocol int
	Run      proctree.Run
	Policy   proctree.Policy

	// The watchdog gets a read end of Outputs pipes. The first OwnOutputs of them
	// are written by the run alone.
	Outputs, OwnOutputs int
}

// An update is each later message, with one field set.
type update struct {
	Progress *proctree.Progress `json:",omitempty"`
	Said     proctable.Ticks    `json:",omitempty"`
}

// An answer is a message from the watchdog. The first says that it is ready.
type answer struct {
	Protocol  int
	Witnessed proctable.Ticks `json:",omitempty"`
}

// A Watchdog is the runner's side of one. A nil one does nothing.
type Watchdog struct {
	cmd       *exec.Cmd
	answers   *os.File
	witnessed atomic.Uint64

	mu      sync.Mutex
	updates *os.File
}

// Pid returns its process id, or 0.
func (w *Watchdog) Pid() int {
	if w == nil {
		return 0
	}
	return w.cmd.Process.Pid
}

// Follow tells it how far the run has come.
func (w *Watchdog) Follow(progress proctree.Progress) { w.tell(update{Progress: &progress}) }

// Said tells it when the tool has announced a signal.
func (w *Watchdog) Said(at proctable.Ticks) { w.tell(update{Said: at}) }

func (w *Watchdog) tell(news update) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		_ = json.NewEncoder(w.updates).Encode(news) // one that someone has killed cannot be helped
	}
}

// Witnessed returns when it last got SIGINT or SIGTERM, or 0.
func (w *Watchdog) Witnessed() proctable.Ticks { return w.witnessed.Load() }

// Dismiss ends the watchdog of a run that is over.
func (w *Watchdog) Dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
		_, _ = w.updates.Close(), w.answers.Close()
	}
}
