package execx

import (
	"errors"
	"os"
)

// There is no watchdog: a job can kill when its owner dies, but cannot ask first.
type watchdog struct{}

func startWatchdog(*Process) (*watchdog, error) { return nil, errors.ErrUnsupported }
func (*watchdog) started(int)                   {}
func (*watchdog) tell(progress)                 {}
func (*watchdog) dismiss()                      {}

// readBuffered is never reached, since pipes have no deadlines here.
func readBuffered(*os.File) (data []byte, held bool) { return nil, true }
