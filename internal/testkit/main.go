// Package testkit holds what the tests of every package share: helper
// processes, leak checks, gates and the real tools.
package testkit

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

const (
	// helperFlag as the first argument makes a test binary play a helper. An
	// argument, unlike a variable, is not inherited by the helper's children.
	helperFlag = "-procsafe.helper"

	// ownerVariable marks every descendant of one test binary.
	ownerVariable = "PROCSAFE_TEST_OWNER"

	// Patience bounds a wait for an event that a passing test always sees.
	Patience = 2 * time.Minute

	// helperLifetime ends a helper that its test has lost.
	helperLifetime = 3 * time.Minute
)

// Helpers maps a name to a program that the test binary can play. Each
// returns its exit code.
type Helpers map[string]func(args []string) int

// Main is the body of a TestMain. In a process started by [Helper] it plays
// that helper. Otherwise it runs the tests, and fails if they leave a
// goroutine or a process behind. It does not return.
func Main(m *testing.M, helpers Helpers) {
	if len(os.Args) > 2 && os.Args[1] == helperFlag {
		os.Exit(play(helpers, os.Args[2], os.Args[3:]))
	}
	os.Exit(runTests(m))
}

// Helper returns a command that runs this test binary as the named helper.
func Helper(name string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0] // without /proc
	}
	return exec.Command(self, append([]string{helperFlag, name}, args...)...)
}

func play(helpers Helpers, name string, args []string) int {
	helper, ok := helpers[name]
	if !ok {
		fmt.Fprintf(os.Stderr, "no test helper is named %q\n", name)
		return 2
	}
	time.AfterFunc(helperLifetime, func() {
		fmt.Fprintf(os.Stderr, "test helper %q outlived its test\n", name)
		os.Exit(3)
	})
	return helper(args)
}

func runTests(m *testing.M) int {
	leaveInitsSession()
	owner := rand.Text()
	for name, value := range map[string]string{
		ownerVariable: owner,
		// The race runtime otherwise sleeps for a second in every helper.
		"GORACE": os.Getenv("GORACE") + " atexit_sleep_ms=0",
	} {
		if err := os.Setenv(name, value); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	if code := m.Run(); code != 0 {
		return code
	}
	if leaks := settledLeaks(ownerVariable+"="+owner, 5*time.Second); len(leaks) > 0 {
		for _, leak := range leaks {
			fmt.Fprintln(os.Stderr, "FAIL: leaked", leak)
		}
		return 1
	}
	return 0
}
