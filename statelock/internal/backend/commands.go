package backend

import (
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

// The tools' subcommands, by whether they take the state lock.
var (
	locking = strings.Fields("apply console destroy import init plan query refresh taint untaint")
	// These cannot succeed without the lock.
	operations = strings.Fields("apply destroy import plan refresh taint untaint")
	// These lock or not, depending on their next word.
	nested     = strings.Fields("env state workspace")
	nonLocking = strings.Fields(`fmt force-unlock get graph help login logout metadata modules output providers
		show stacks test validate version`)
)

// IsSubcommand reports whether word is one of the tool's subcommands.
func IsSubcommand(word string) bool {
	return slices.Contains(locking, word) || slices.Contains(nested, word) || slices.Contains(nonLocking, word)
}

// NeedsLock reports a subcommand that cannot succeed without the state lock. init can.
func NeedsLock(subcommand string) bool { return slices.Contains(operations, subcommand) }

// BuildsOnState reports whether a command plans or writes on the strength of the backend's
// state, and so does harm if that is out of date. A wrapper may.
func BuildsOnState(inv tf.Invocation) bool {
	switch operands := inv.Operands(); {
	case !IsSubcommand(inv.Subcommand):
		return true
	case inv.Subcommand == "state":
		return CanLock(inv) && operands[0] != "push" && !inv.Bool("dry-run", false)
	case slices.Contains(nested, inv.Subcommand):
		return len(operands) > 0 && operands[0] == "delete"
	}
	return NeedsLock(inv.Subcommand)
}

// CanLock reports whether a command may take the state lock. One that is not
// known may be a wrapper, and so may.
func CanLock(inv tf.Invocation) bool {
	switch operands := inv.Operands(); {
	case !IsSubcommand(inv.Subcommand):
		return true
	case inv.Bool("help", false) || inv.Bool("h", false):
		return false
	case inv.Subcommand == "state":
		return len(operands) > 0 && !slices.Contains([]string{"list", "show", "pull", "identities"}, operands[0])
	}
	return slices.Contains(locking, inv.Subcommand) || namedWorkspace(inv) != ""
}

// namedWorkspace returns the workspace that a command creates or deletes, and
// locks in place of the selected one, or "".
func namedWorkspace(inv tf.Invocation) string {
	operands := inv.Operands()
	if (inv.Subcommand != "workspace" && inv.Subcommand != "env") || len(operands) < 2 {
		return ""
	}
	if operands[0] == "new" || operands[0] == "delete" || (operands[0] == "select" && inv.Bool("or-create", false)) {
		return operands[1]
	}
	return ""
}

// PushedFile returns the operand of "state push", which is "-" for stdin, or "" for another command.
func PushedFile(inv tf.Invocation) string {
	if operands := inv.Operands(); inv.Subcommand == "state" && len(operands) == 2 && operands[0] == "push" {
		if slices.Contains([]string{"/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}, operands[1]) {
			return "-"
		}
		return operands[1]
	}
	return ""
}
