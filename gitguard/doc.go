// Package gitguard runs git so that a command which is killed, timed out or
// run in parallel leaves no repository broken, and removes a lock file only
// on evidence that its holder is gone.
//
// [Repo.Sync] brings a directory to a revision from any state that a crash
// leaves, and returns only once it has checked the files and written them to the
// disk. Its steps are in sync.go. [Repo.Git] and [Repo.Run] run any other command. [Repo.Scan] says
// what each lock file is, and [Repo.Clean] removes the stale ones.
//
// Every command holds the repository's lease, a file lock that git inherits,
// so the lease outlives a runner that dies before its git. A lock file is
//
//   - [Live] while anyone else holds the lease, or a git that this process
//     can see may be using the repository;
//   - otherwise [Stale] if it appeared during a command of this package that
//     was stopped, was killed or has no recorded end, or if [Options.Exclusive]
//     is set, or if it is older than [Options.StaleAfter];
//   - otherwise [Unknown], and kept.
//
// A git that neither holds the lease nor is visible, such as one that another
// program runs in another container on the same volume, can be misjudged.
//
// The package needs git 2.36 or later. Only on Linux does it see other
// processes; elsewhere more locks stay Unknown.
package gitguard
