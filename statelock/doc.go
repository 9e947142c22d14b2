// Package statelock releases the Terraform or OpenTofu state lock that a dead
// run left behind.
//
// On most backends a lock outlives its holder, so one killed run fails every
// later one. Releasing a lock whose holder still runs is worse: few backends stop
// that run from writing the state, as azurerm and GitLab do.
//
// # Mechanism
//
// A [Guard] records each run in a journal before it starts, with the backend and
// workspace that it uses, and starts it under a file lock that all its processes
// inherit. When a later run fails to acquire the state lock, the Guard gathers
// evidence about the holder, asks its [Policy], writes the decision to an audit
// log, and if allowed releases that one lock and runs the command again. It also
// keeps the errored.tfstate of a run that could not save its state, and blocks
// plans and applies of that state until [Guard.Push] or [Guard.SetAside] has dealt with it.
//
// [Parse] and [Policy.Decide] work alone too. Package kube adds evidence and a
// safer release for the kubernetes backend.
//
// # Why a release is safe
//
// The kernel frees a run's file lock only when its last process has ended. The
// Guard frees it sooner only if the tool has ended by itself and in good order, so
// that a daemon which it left, such as a tunnel, does not pass for it. So a state
// lock whose Who and Created fit a recorded run that got past the lock, and whose
// file lock is free, has no holder. Any sign of life outweighs that, and no policy
// releases the lock of a holder that is seen to be alive. While a lock is judged and
// released, no guarded run on the state starts. Evidence that cannot be read releases
// nothing, and force-unlock goes only to the backend that was judged.
//
// # What is not promised
//
//   - A lock names its holder only as user@host and a time. A live holder of the
//     same name that neither shares the journal nor shows in this host's process
//     table can be taken for a dead run that asked at the same moment.
//   - [Yes] and [Policy.SoleUser] release on the caller's word, without proof.
//   - With [Policy.AllowRacy], a release can hit a lock that someone outside the
//     journal took a moment before.
//   - The tools' English messages are the only source of a lock's details. A
//     message that is not recognised releases nothing.
//   - A run is evidence only once it was seen to get past the lock. One that was killed while it
//     still read the state, or that lost the reply to its request, leaves a lock for a person. So
//     does a host that lost its power, if the journal is on NFS.
//   - Without Exec.Watchdog, a tool whose runner has died ends at its next write, and a provider
//     that outlives it keeps the lock alive. If a runner dies during its force-unlock, guarded runs
//     on that state wait until that command has ended.
//   - On http, terraform up to 1.14 shows only the holder's ID. Auto then needs SoleUser, and
//     AfterApply unless the journal shows that no apply was interrupted.
//   - Windows cannot pass a lock to a child, so there Run proves only what RunFunc does.
package statelock
