package modules

import (
	"slices"
	"strconv"

	"github.com/procsafe/procsafe/internal/gitmirror"
)

// parseClone understands the clones of terraform and tofu, and no others:
//
//	clone [--depth N --branch NAME] [--] URL DIR
func parseClone(args []string) (clone gitmirror.Clone, understood bool) {
	if len(args) == 0 || args[0] != "clone" {
		return clone, false
	}
	args = args[1:]
	if len(args) > 2 && args[0] == "--depth" {
		if clone.Depth, _ = strconv.Atoi(args[1]); clone.Depth < 1 { // as it is after an error
			return clone, false
		}
		if args = args[2:]; len(args) > 2 && args[0] == "--branch" {
			clone.Branch, args = args[1], args[2:]
		}
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) != 2 || slices.ContainsFunc(args, func(arg string) bool { return arg == "" || arg[0] == '-' }) {
		return clone, false
	}
	clone.URL, clone.Dir = args[0], args[1]
	return clone, true
}
