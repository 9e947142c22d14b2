package statelock

import (
	"fmt"

	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

// A Workspace describes a command that this package does not start itself.
type Workspace struct {
	// Dir is its working directory.
	Dir string
	// Args omit the program's name. The subcommand alone, such as "plan", is
	// enough, with -chdir, -lock=false and a saved plan if they are used.
	Args []string
	// Env is its whole environment, and that of force-unlock. Nil means this
	// process's.
	Env []string
}

// CanLock reports whether the command may take the state lock. One that is not
// known, such as a wrapper's, may.
func (ws Workspace) CanLock() bool {
	inv, err := tfcli.Parse(ws.Dir, ws.Args, ws.Env)
	return err != nil || backend.CanLock(inv)
}

// StateKey returns a key for the state that the command uses, from the backend's
// address and the workspace. Checkouts of one state get the same key, different
// states get different ones, and none holds a credential. The backend is that of a
// saved plan, the one that an init is about to set up, or the one that init recorded.
//
// The error matches [ErrNoStateKey] where that cannot be told, as for an encrypted
// plan or a backend that this package does not know.
func (ws Workspace) StateKey() (string, error) {
	inv, err := tfcli.Parse(ws.Dir, ws.Args, ws.Env)
	if err != nil {
		return "", fmt.Errorf("statelock: %w", err)
	}
	key, err := backend.Key(inv)
	if err != nil {
		return "", fmt.Errorf("statelock: %w: %w; pass a name for the state instead", ErrNoStateKey, err)
	}
	return key, nil
}
