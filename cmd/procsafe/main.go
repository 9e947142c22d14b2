// Command procsafe stands in for terraform and tofu, and lets an operator see
// and act on what the library has recorded. "procsafe -h" lists its commands.
package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The exit codes of every command but the stand-in, which has the tool's.
const (
	exitOK      = 0
	exitRefused = 1
	exitUsage   = 2
)

// toolName also matches the versioned names under which Atlantis keeps tools.
var toolName = regexp.MustCompile(`^(terraform|tofu)([-_]?v?[0-9][0-9A-Za-z.+-]*)?$`)

func main() {
	serveAsEar()
	name, args := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"), os.Args[1:]
	switch {
	case name == prunerName:
		os.Exit(runPruner())
	case toolName.MatchString(name):
		os.Exit(standIn(name, args))
	case len(args) > 0 && toolName.MatchString(args[0]):
		os.Exit(standIn(args[0], args[1:]))
	}
	os.Exit(operate(args, os.Stdout, os.Stderr))
}
