package tf

import (
	"os"
	"slices"
	"strings"
)

// streamPaths name a descriptor of the tool's own, which this process cannot look at.
var streamPaths = []string{"/dev/stdin", "/dev/fd/", "/proc/self/fd/"}

// ReadsOnce reports whether the command names an input that a second start may find
// empty, as in -var-file=<(…). The tool would then go on with the defaults.
func (inv Invocation) ReadsOnce() bool {
	inputs := inv.Operands()
	for _, option := range []string{"var-file", "backend-config", "target-file", "exclude-file"} {
		inputs = append(inputs, inv.Values(option)...)
	}
	return slices.Contains(inv.Args, "-") || slices.ContainsFunc(inputs, inv.IsStream)
}

// IsStream reports whether the tool would read path from a pipe, a terminal or a
// descriptor that it has inherited.
func (inv Invocation) IsStream(path string) bool {
	path = Resolve(inv.Dir, path)
	if slices.ContainsFunc(streamPaths, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir() && path != os.DevNull
}
