//go:build unix

package proctree

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// RunVariable lists the runs that a process belongs to, outermost first and
// separated by commas. Each is "ID-PID" or "ID-PID-PID": a random id and the
// run's supervisors, which are its runner and its watchdog.
//
// Programs built with different versions of this package read each other's.
const RunVariable = "PROCSAFE_RUN"

// Mark adds the run to the RunVariable of cmd. watchdog is a pid, or 0.
func (t *Tree) Mark(cmd *exec.Cmd, watchdog int) {
	runs := t.evidence.id + "-" + strconv.Itoa(os.Getpid())
	if watchdog != 0 {
		runs += "-" + strconv.Itoa(watchdog)
	}
	if outer := os.Getenv(RunVariable); outer != "" {
		runs = outer + "," + runs
	}
	env := slices.Clip(cmd.Env)
	if env == nil && cmd.Dir == "" {
		env = os.Environ() // Cmd.Environ would only repeat the work of Start
	} else if env == nil {
		env = cmd.Environ() // with PWD
	}
	cmd.Env = append(env, RunVariable+"="+runs)
}

// nestedRuns returns the runs inside the run id, given those of one of its
// members. If they lack id, a runner between them had a cleared environment.
func nestedRuns(runs, id string) string {
	_, rest, found := strings.Cut(runs, id)
	if !found {
		return runs
	}
	_, nested, _ := strings.Cut(rest, ",")
	return nested
}

// supervisorsOf returns the pids that supervise the given runs.
func supervisorsOf(runs string) []int {
	var pids []int
	for run := range strings.SplitSeq(runs, ",") {
		for _, field := range strings.Split(run, "-")[1:] {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func runIDs(runs string) []string {
	ids := strings.Split(runs, ",")
	for i, run := range ids {
		ids[i], _, _ = strings.Cut(run, "-")
	}
	return ids
}
