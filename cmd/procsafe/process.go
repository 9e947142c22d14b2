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

// awaitsChild is also true where the kernel does not say what a process waits for.
func (p process) awaitsChild() bool {
	place := p.read("wchan")
	return place == "" || place == "0" || strings.Contains(place, "do_wait") || strings.Contains(place, "sigsuspend")
}

// readsOutputOf reports a pipe between the two, as in out=$(terraform apply).
func (p process) readsOutputOf(child process) bool {
	output, _ := os.Readlink(child.path("fd/1"))
	descriptors, _ := filepath.Glob(p.path("fd/*"))
	return strings.HasPrefix(output, "pipe:") && slices.ContainsFunc(descriptors, func(descriptor string) bool {
		const readable = 0o400 // the link's mode is that of the open file
		target, _ := os.Readlink(descriptor)
		link, err := os.Lstat(descriptor)
		return target == output && err == nil && link.Mode()&readable != 0
	})
}

func (p process) isShell() bool {
	program, _ := os.Readlink(p.path("exe"))
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "busybox"}, filepath.Base(program))
}

func (p process) hasVariable(entry string) bool {
	return slices.Contains(strings.Split(p.read("environ"), "\x00"), entry)
}
