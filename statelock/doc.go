// Package statelock releases the Terraform or OpenTofu state lock that a dead
// run left behind, and never that of a live one.
//
// A [Guard] records each run in a journal before it starts. When a later run
// fails to acquire the state lock, the Guard gathers evidence about the holder,
// asks its [Policy], writes the decision to an audit log, and if allowed
// releases that one lock and runs the command again. It also keeps the
// errored.tfstate of a run that could not save its state, and blocks further
// runs until [Guard.Resolve] has dealt with it.
//
// [Parse] and [Policy.Decide] work alone too, for a controller that sees the
// error in one process and decides in another. Package kube adds evidence and a
// safer release for the kubernetes backend.
//
// # What the journal assumes
//
// A lock names its holder only as user@host and a time. The journal takes a
// lock for one of its own runs' if both fit, so everyone who locks a state under
// that user@host must share the journal. On Linux a Guard also finds an
// unguarded terraform or tofu that works on the same state, if it runs as the
// same user in the same PID namespace.
package statelock
