package main

import (
	"bytes"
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

func (p process) stat() (state string, parent process) {
	stat, _ := os.ReadFile(p.path("stat"))
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return state, parent
}

func (p process) parent() process {
	if int(p) == os.Getpid() {
		return process(os.Getppid())
	}
	_, parent := p.stat()
	return parent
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
	state, _ := p.stat()
	return state == "" || state == "Z"
}

func (p process) isAsleep() bool {
	state, _ := p.stat()
	return state == "S"
}

// awaitsChild is also true where the kernel does not say what a process waits for.
func (p process) awaitsChild() bool {
	place := p.read("wchan")
	return place == "" || place == "0" || strings.Contains(place, "do_wait") || strings.Contains(place, "sigsuspend")
}

func (p process) isShell() bool {
	program, _ := os.Readlink(p.path("exe"))
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "busybox"}, filepath.Base(program))
}

func (p process) hasVariable(entry string) bool {
	return slices.Contains(strings.Split(p.read("environ"), "\x00"), entry)
}
