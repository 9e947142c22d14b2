package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A refusal is an error with the way out.
type refusal struct {
	error
	advice string // leads up to next
	next   string // a line for a shell
}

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

// wayOut returns the advice for err, and the command that it leads up to.
func wayOut(err error) (advice, next string) {
	if known := (refusal{}); errors.As(err, &known) {
		return known.advice, known.next
	}
	if usage := (usageError{}); errors.As(err, &usage) {
		return "For help:", commandLine{args: append(strings.Fields(usage.command), "-h"), anywhere: true}.String()
	}
	return "To check the setup:", commandLine{args: []string{"doctor"}}.String()
}

func nextCommand(err error) string {
	_, next := wayOut(err)
	return next
}

// refuse writes err and the command to run next, and returns the exit code.
func (s screen) refuse(err error) int {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		s.line("procsafe: ", line)
	}
	advice, next := wayOut(err)
	s.line("procsafe: ", advice)
	s.line("  ", next)
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitRefused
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
	if dir, err := runnerDir(); err == nil && !c.anywhere && setting(dirVariable) != "" {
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
	self, err := os.Executable()
	if _, notOnPath := exec.LookPath("procsafe"); err != nil || notOnPath == nil || toolName.MatchString(filepath.Base(self)) {
		return "procsafe"
	}
	return self
}
