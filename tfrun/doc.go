// Package tfrun runs any terraform or tofu command with all the protection
// that it needs, in one call.
//
// Which protection that is depends on the command, and the layers work only in
// one order. [Runner.Run] reads the command line as the tool does, and nests
// them, from the outside in:
//
//   - a slot, if [Options.Parallel] caps the commands that run at once;
//   - [statelock], for every command that can lock the state, init included;
//   - [cachedir], for init;
//   - [execx], for all.
//
// The guard is outside the cache so that the tool inherits the lock which later
// proves the run dead, while the cache still owns the process and can end a
// stalled download. The slot is outside both so that a queued command holds
// nothing that a running one needs.
//
// The safety arguments are those of the layers, and so are the limits: by
// default no state lock is ever released. See [statelock.Policy].
//
// A command is read with its -chdir, TF_CLI_ARGS, TF_DATA_DIR and TF_WORKSPACE. The guard also
// covers refresh, import, taint, untaint, console, query, state and workspace where they write, and
// any command that is not known. A force-unlock is audited, with a warning if the holder is seen to
// run.
package tfrun
