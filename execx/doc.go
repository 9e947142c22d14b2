// Package execx runs a command and stops it gracefully, as a whole tree, within
// a bound.
//
// On a cancel, os/exec sends SIGKILL to the command alone. Git then leaves its
// lock files, Terraform leaves its state locked and unsaved, and their children
// run on. Here the caller builds an [os/exec.Cmd] as usual and hands it to [Run]
// or [Start]. On a timeout or a cancel the tree gets one polite signal, then a
// grace period, then SIGKILL. Run returns when the tree is dead, and its [Result]
// says what happened. Terraform and OpenTofu need [TerraformOptions].
//
// [Capture], [Lines] and [Redact] handle output in bounded memory, and [Retry]
// repeats an operation with back-off.
//
// # What belongs to the tree
//
// The command, called the leader, starts a new process group. On Linux a stop
// also finds the descendants that left the group: by their parent, by the
// variable PROCSAFE_RUN that is added to the command's environment, and by the
// output pipes that they hold.
//
// # Why a stop is safe
//
// No signal reaches a stranger: the leader is reaped last, so that its group id
// cannot be reused, and any other process is checked by its start time. No
// process gets the polite signal twice, at which Terraform would drop its state.
// Output is read to the end, so that none dies of SIGPIPE while it cleans up.
//
// # Limits
//
// Without [Options.Cgroup], an orphan that has left the group, closed its output
// and cleared its environment cannot be found. macOS and the BSDs have the process group alone,
// as has Linux without /proc. Windows has a Job Object, and CTRL_BREAK as its
// only polite signal.
package execx
