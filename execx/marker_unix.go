//go:build unix

package execx

import (
	"os"
	"strconv"
	"strings"
)

// markerVariable lists the runs that a process belongs to, outermost first and
// separated by commas. Each is "ID-PID" or "ID-PID-PID": a random id and the
// run's keepers, which are its runner and its watchdog.
//
// Programs built with different versions of this package read each other's.
const markerVariable = "PROCSAFE_RUN"

// newMarker returns the variable's value for a new run of this process.
func newMarker(id string, dog *watchdog) string {
	marker := id + "-" + strconv.Itoa(os.Getpid())
	if dog != nil {
		marker += "-" + strconv.Itoa(dog.cmd.Process.Pid)
	}
	if outer := os.Getenv(markerVariable); outer != "" {
		return outer + "," + marker
	}
	return marker
}

func markerOf(environ []string) string {
	for _, entry := range environ {
		if marker, ok := strings.CutPrefix(entry, markerVariable+"="); ok {
			return marker
		}
	}
	return ""
}

// nestedRuns returns the runs inside the run id, given the marker of one of its
// members. If that lacks id, a runner between them had a cleared environment.
func nestedRuns(marker, id string) string {
	_, rest, found := strings.Cut(marker, id)
	if !found {
		return marker
	}
	_, nested, _ := strings.Cut(rest, ",")
	return nested
}

// keepersOf returns the pids that look after the given runs.
func keepersOf(runs string) []int {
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

func runIDs(marker string) []string {
	if marker == "" {
		return nil
	}
	ids := strings.Split(marker, ",")
	for i, run := range ids {
		ids[i], _, _ = strings.Cut(run, "-")
	}
	return ids
}
