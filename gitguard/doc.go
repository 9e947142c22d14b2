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
//
// # Limits
//
//   - An unseen git's lock is removed if it appears during an interrupted command of this package,
//     if it outlasts StaleAfter, or under Exclusive. So is that of JGit or libgit2, while the file
//     is not open. Run every git through this package, or make StaleAfter negative.
//   - Where gits cannot be seen, as for other users under hidepid, a lock is stale only after a
//     stop or kill that the runner survived, or under Exclusive. On Windows git does not inherit
//     the lease.
//   - A daemon that a hook starts holds the lease until it ends. A credential cache is stopped with
//     its command: start it yourself to keep it.
//   - There is no lease before the repository exists, nor in a read-only one that lacks the file.
//     Use Sync instead of clone, or set [Options.LeasePath], on a file system with the repository's
//     clock.
//   - Without Force or Discard, a file that git cannot write just as it is, as after a change of its
//     filter, stays until a commit changes it: it may hold what the commit lacks.
//   - A partial clone, as [Options.Sparse] makes, fetches without end from a dumb HTTP server if it
//     was begun on another, or with a git before 2.39.4.
//   - A submodule with its own .git directory is another repository, whose locks are not cleaned.
//
// What Sync cannot tell from a person's work after a crash:
//
//   - It writes again each missing file that a stopped command may have removed, also one that a
//     person deleted, and a file that holds what a stopped Sync was going to write.
//   - What a stopped run wrote passes for an edit in a copy that drops the files' times. So does a
//     file that Git("merge") had finished when its runner died; [Source.Merge] has no such gap.
//   - A path that a killed Sync has unstaged passes for a person's git rm --cached, if that person has
//     since written both the file and the index.
//   - A file that a failed command could not remove, or that only an intermediate commit of a
//     stopped rebase or bisect has, can stay behind, untracked.
//
// docs/formats/gitguard.md has the steps of a recovery, and what a checkout keeps.
package gitguard
