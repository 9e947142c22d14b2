package testkit

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Descendants lists the processes below pid, parents first. It shares no code
// with the library, so that tests can use it to judge the library.
func Descendants(pid int) []int {
	children := map[string][]int{}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range stats {
		if fields := statFields(path); len(fields) > 1 {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			children[fields[1]] = append(children[fields[1]], child)
		}
	}
	tree := []int{pid}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[strconv.Itoa(tree[i])]...)
	}
	return tree[1:]
}

// statFields returns what follows the name: state, parent, and so on.
func statFields(path string) []string {
	stat, _ := os.ReadFile(path) // empty once the process has gone
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
}

// depth counts the ancestors of a process.
func depth(pid int) (ancestors int) {
	for at := strconv.Itoa(pid); ; ancestors++ {
		fields := statFields("/proc/" + at + "/stat")
		if len(fields) < 2 {
			return ancestors
		}
		at = fields[1]
	}
}

// anyThreadOutside reports whether a thread of the process is in none of the states.
func anyThreadOutside(states string, pid int) bool {
	stats, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/stat")
	return slices.ContainsFunc(stats, func(path string) bool {
		fields := statFields(path)
		return len(fields) > 0 && !strings.Contains(states, fields[0])
	})
}
