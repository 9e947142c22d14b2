package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A process is a pid, of which Linux's /proc may tell more. What cannot be read, as
// elsewhere or once the process has gone, reads as empty.
type process int

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

func (p process) read(name string) string {
	data, _ := os.ReadFile(p.path(name))
	return string(data)
}

type processStat struct {
	state                  string
	parent, group, session process
}

func (p process) stat() (s processStat) {
	stat := p.read("stat")
	_, _ = fmt.Sscan(stat[strings.LastIndexByte(stat, ')')+1:], &s.state, &s.parent, &s.group, &s.session)
	return s
}

func (p process) parent() process {
	if int(p) == os.Getpid() {
		return process(os.Getppid())
	}
	return p.stat().parent
}

func (p process) children() (children []process) {
	lists, _ := filepath.Glob(p.path("task/*/children"))
	for _, list := range lists {
		pids, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(pids)) {
			pid, _ := strconv.Atoi(field)
			children = append(children, process(pid))
		}
	}
	return children
}

func (p process) hasEnded() bool {
	state := p.stat().state
	return state == "" || state == "Z"
}

func (p process) isAsleep() bool { return p.stat().state == "S" }

func (p process) leadsSession() bool { return p.stat().session == p }

// awaitsChild counts a read from a pipe, as in out=$(terraform apply). It is
// also true where the kernel does not say what a process waits for.
func (p process) awaitsChild() bool {
	place := p.read("wchan")
	return place == "" || place == "0" || slices.ContainsFunc([]string{"do_wait", "sigsuspend", "pipe_"}, func(name string) bool {
		return strings.Contains(place, name)
	})
}

func (p process) isShell() bool {
	program, _ := os.Readlink(p.path("exe"))
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "busybox"}, filepath.Base(program))
}

func (p process) hasVariable(entry string) bool {
	return slices.Contains(strings.Split(p.read("environ"), "\x00"), entry)
}
