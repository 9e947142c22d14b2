package statelock

import (
	"fmt"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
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

// Command returns the subcommand, and the absolute directory of its root module. The
// subcommand is "version" or "help" also where an option makes the tool print only that.
func (ws Workspace) Command() (subcommand, rootModule string, err error) {
	inv, err := tf.Parse(ws.Dir, ws.Args, ws.Env)
	return inv.Subcommand, inv.Dir, err
}

// CanLock reports whether the command may take the state lock. One that is not
// known, such as a wrapper's, may.
func (ws Workspace) CanLock() bool {
	inv, err := tf.Parse(ws.Dir, ws.Args, ws.Env)
	return err != nil || backend.CanLock(inv)
}

// StateKey returns a key for the state that the command uses, from the backend's
// address and the workspace. Checkouts of one state get the same key, and none holds a
// credential. States that only their credentials tell apart share one. The backend is that of a
// saved plan, the one that an init is about to set up, or the one that init recorded.
//
// The error matches [ErrNoStateKey] where that cannot be told, as for an encrypted
// plan or a backend that this package does not know.
//
// It knows local, s3, gcs, azurerm, http, kubernetes, consul, pg, oss, cos, oci, remote and cloud,
// but not a kubeconfig whose cluster is unclear, or an init whose backend uses OpenTofu's
// variables. One state under two addresses has two keys. A run under one then cannot prove the
// other's dead, but keeps its lock, and an unsaved state blocks both.
func (ws Workspace) StateKey() (string, error) {
	inv, err := tf.Parse(ws.Dir, ws.Args, ws.Env)
	if err != nil {
		return "", fmt.Errorf("statelock: %w", err)
	}
	key, err := backend.Key(inv)
	if err != nil {
		return "", fmt.Errorf("statelock: %w: %w", ErrNoStateKey, err)
	}
	return key, nil
}

// unknownKeyPrefix starts the keys of [Workspace.UnknownStateKey].
const unknownKeyPrefix = "unknown-state:"

// UnknownStateKey returns the key under which to run a command for which
// [Workspace.StateKey] has none. It stands for the directory, and may cover several
// states. So a [Guard] releases no lock under it, and takes no such run for proof
// that a lock is dead. A state that one could not save is kept, and blocks the next.
func (ws Workspace) UnknownStateKey() string {
	inv, _ := tf.Parse(ws.Dir, ws.Args, ws.Env) // the Guard reports it
	return unknownKeyPrefix + backend.DirectoryKey(inv)
}

// isChosenKey reports a key that the caller has chosen, and that is therefore one state's. A derived
// one can lump several together.
func isChosenKey(key string) bool {
	return key != "" && backend.WorkspaceOfKey(key) == "" && !IsUnknownState(key) && !strings.HasPrefix(key, "init:")
}

// IsUnknownState reports whether key comes from [Workspace.UnknownStateKey]. Nobody
// knows then to which backend an unsaved state belongs.
func IsUnknownState(key string) bool { return strings.HasPrefix(key, unknownKeyPrefix) }
