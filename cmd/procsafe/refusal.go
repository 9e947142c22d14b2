package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/statelock"
)

// A refusal is an error with its ways out, of which there is at least one.
type refusal struct {
	error
	ways []way
}

// A way is a line for a shell, and the advice that leads up to it.
type way struct{ advice, line string }

func seeStatus() way {
	return way{"To see what runs, and what needs a person:", procsafeLine("status")}
}

func withWays(err error, ways ...way) error { return refusal{err, ways} }

// procsafeLine is a call of procsafe that works in any directory.
func procsafeLine(args ...string) string { return commandLine{args: args}.String() }

func (r refusal) Unwrap() error { return r.error }

// A usageError is a command line that cannot be understood.
type usageError struct {
	error
	command string // "" if none was recognised
}

// A failureReport is the -json output of a command that has nothing else to say.
type failureReport struct {
	Error string `json:"error"`
	Next  string `json:"next"`
}

func (failureReport) print(screen) {}

func waysOut(err error) []way {
	if known := (refusal{}); errors.As(err, &known) {
		return known.ways
	}
	if usage := (usageError{}); errors.As(err, &usage) {
		return []way{{"For help:", commandLine{args: append(strings.Fields(usage.command), "-h"), anywhere: true}.String()}}
	}
	return []way{{"To check the setup:", procsafeLine("doctor")}}
}

// inOwnWords leaves out the library's advice to Go programs.
func inOwnWords(err error) string {
	ofGuard := new(statelock.Error)
	if !errors.As(err, &ofGuard) {
		return err.Error()
	}
	if known, is := err.(refusal); is { //nolint:errorlint // this is the walk through the chain
		return inOwnWords(known.error)
	}
	if joined, is := err.(interface{ Unwrap() []error }); is {
		var lines []string
		for _, part := range joined.Unwrap() {
			lines = append(lines, inOwnWords(part))
		}
		return strings.Join(lines, "\n")
	}
	return ofGuard.Facts()
}

// refuse writes err and the commands to run next, and returns the exit code.
func (s screen) refuse(err error) int {
	for line := range strings.SplitSeq(inOwnWords(err), "\n") {
		s.line("procsafe: ", line)
	}
	s.ways("procsafe: ", waysOut(err)...)
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitRefused
}

// ways indents each command, and nothing else is, so that a script can find them.
func (s screen) ways(prefix string, ways ...way) {
	for _, way := range ways {
		s.line(prefix, way.advice)
		s.line("  ", way.line)
	}
}

// A commandLine is a call of procsafe that a person can paste into any shell.
type commandLine struct {
	dir       string   // "": any
	variables []string // NAME=value
	args      []string
	anywhere  bool // it needs no journal
}

func (c commandLine) String() string {
	var words []string
	if c.dir != "" {
		words = append(words, "cd", shellWord(c.dir), "&&")
	}
	variables := c.variables
	if dir, err := runnerDir(); err == nil && !c.anywhere && !isPortable() && setting(dirVariable) != "" {
		variables = append([]string{dirVariable + "=" + dir}, variables...)
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		words = append(words, name+"="+shellWord(value))
	}
	for _, word := range append([]string{ownName()}, c.args...) {
		words = append(words, shellWord(word))
	}
	return strings.Join(words, " ")
}

// ownName returns what starts this program as the operator's tool.
func ownName() string {
	if isPortable() {
		return "procsafe"
	}
	self, err := os.Executable()
	if _, notOnPath := exec.LookPath("procsafe"); err != nil || notOnPath == nil || toolName.MatchString(filepath.Base(self)) {
		return "procsafe"
	}
	return self
}
