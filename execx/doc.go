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
//
// Ctrl-C does not reach the run's group: pass a context from [os/signal.NotifyContext]. A runner
// that a script starts with & passes on an ignored SIGINT until it has made that call, and a shell
// script then cannot trap it.
//
// A stop also misses a daemon whose environment the runner may not read, such as ssh-agent, and
// work that another service does, as for "docker run". It reaches a process that hidepid hides only
// through the group. One whose entries in /proc hang is passed over after 2 seconds, and a scan is
// given up after 10. Before Linux 6.9, the group of a command that has exited is signalled by its
// id, whose reuse is noticed by polls 20 ms apart. Without pidfd, so is every other process, and a
// run costs a thread.
//
// # Nested runs
//
// A descendant that itself uses execx is left to stop its own run, for as long as it or its
// watchdog lives. The outer SIGKILL reaches all, so make the outer grace the longer one. An inner
// runner must wait for the run that it has stopped, or use [Options.Watchdog]. Otherwise the outer
// signal is its tool's second.
//
// # Terraform under a wrapper
//
// With [Tool], a tool is a process named terraform, tofu or opentofu, also with a version, "bin",
// "real" or "orig" after that. Providers and tunnels get no signal while one runs. Then they get
// it, and SIGTERM if they ignore it or stay for 2 seconds. A wrapper that the tool may need, such
// as Terragrunt, keeps running. A script's trap may run state, output, show, workspace and
// force-unlock. But:
//
//   - A tool of another name is not recognised below a wrapper that is no shell. A program of the
//     tool's name that runs the same subcommand in the same directory is taken for its wrapper.
//   - Traps are read from the script. If one is in a sourced file, or the script comes from stdin,
//     the shell gets SIGTERM: trap that too. A trap that forwards after 100 ms finds the tool gone.
//   - If a filter such as tee dies, the tool can write 64 KiB more.
//   - If the runner dies during a stop and has no watchdog, a paused script stays paused.
//   - A signal from elsewhere is known by the tool's "Interrupt received.", which it does not print
//     before it has read its configuration, or by the watchdog having had it too. Use both. Neither
//     helps if a script was also signalled, and forwards at once.
package execx
