package testkit

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settle polls, because the end of a goroutine or of an orphan is not an
// event that anyone can wait for.
func settle(patience time.Duration, settled func() bool) {
	for deadline := time.Now().Add(patience); !settled() && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}

func settledLeaks(marker string, patience time.Duration) (leaks []string) {
	settle(patience, func() bool {
		leaks = append(leakedGoroutines(), LeakedProcesses(marker)...)
		return len(leaks) == 0
	})
	return leaks
}

// SettledProcesses is [LeakedProcesses] once those that are about to end have
// had that long to do so.
func SettledProcesses(marker string, patience time.Duration) (leaks []string) {
	settle(patience, func() bool {
		leaks = LeakedProcesses(marker)
		return len(leaks) == 0
	})
	return leaks
}

func leakedGoroutines() []string {
	dump := make([]byte, 4<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	// The first is the caller; os/signal's loop never ends once it has started.
	return slices.DeleteFunc(stacks[1:], func(stack string) bool {
		return strings.Contains(stack, "os/signal.loop")
	})
}

// LeakedProcesses describes the children of this process, zombies included,
// and every other process whose environment has the entry marker
// ("NAME=value"). Without /proc it finds none.
func LeakedProcesses(marker string) []string {
	self := strconv.Itoa(os.Getpid())
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	var leaks []string
	for _, dir := range dirs {
		// A process that cannot be read has ended or is not ours.
		status, _ := os.ReadFile(dir + "/status")
		environ, _ := os.ReadFile(dir + "/environ")
		isChild := bytes.Contains(status, []byte("\nPPid:\t"+self+"\n"))
		if filepath.Base(dir) != self && (isChild || bytes.Contains(environ, []byte(marker+"\x00"))) {
			argv, _ := os.ReadFile(dir + "/cmdline")
			leaks = append(leaks, fmt.Sprintf("process %s %q", filepath.Base(dir), bytes.ReplaceAll(argv, []byte{0}, []byte{' '})))
		}
	}
	return leaks
}
