//go:build linux

package syncmodel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A story is a git, the user's settings, and what happens to one remote and one checkout. Its text is one line:
//
//	2.56 fetch.prune=true; push main -file:app/main.tf; sync main; write app/main.tf -stage; sync main -discard
//
// Each step is a verb, its object and flags. A step with nothing to act on does nothing.
type story struct {
	git string
	storykit.Plot
}

var gits = map[string]testkit.Tool{"2.37": testkit.GitOldest, "2.39": testkit.GitOld, "2.56": testkit.GitNew}

// Every other option is a line of the user's git configuration.
const (
	reftable = "init.defaultRefFormat=reftable"
	lfs      = "lfs" // files named *.bin are in Git LFS
)

// The verbs, each with the flags that it takes. Those that end in a colon take a value.
var verbs = map[string]struct {
	do    func(*world, action)
	flags string
}{
	// The remote. The object is a branch; a new one starts at main, and displaces one whose name is in its way.
	"push": {(*world).push, "-file: -big: -exec: -link: -sub: -other-sub: -rm: -eol: -ignore -rename-subs -forced"},
	"tag":  {(*world).tag, "-annotated"}, // makes or moves the tag v1

	// The runner. The object is a branch or v1. See sync_test.go for the flags.
	"sync": {(*world).sync, "-discard -force -depth: -sparse: -branch: -tags -submodules -merge: -mirrors " +
		"-id -parent -at: -after: -alone -cancel"},

	// The person. The object is a path, and git runs in the repository or submodule that holds it.
	"write":  {(*world).write, "-append -shorten -empty -symlink -replace -stage -commit"},
	"delete": {(*world).delete, "-stage -commit"},
	"flag":   {(*world).flag, "-assume"}, // skip-worktree, or assume-unchanged
	"reset":  {(*world).reset, ""},
}

// An action is a step without its verb.
type action struct {
	object string
	flags  []string
}

func (a action) has(flag string) bool { return slices.Contains(a.flags, flag) }

// value returns what follows a flag such as "-depth:", or "".
func (a action) value(flag string) string {
	for _, word := range a.flags {
		if value, ok := strings.CutPrefix(word, flag); ok {
			return value
		}
	}
	return ""
}

func flagName(word string) string { return strings.SplitAfter(word, ":")[0] }

func (s story) String() string { return s.Text(s.git) }

func (s story) With(plot storykit.Plot) story {
	s.Plot = plot
	return s
}

func parseStory(text string) (story, error) {
	setting, plot, err := storykit.Parse(text, 1)
	if err != nil {
		return story{}, err
	}
	if gits[setting[0]].String() == "" {
		return story{}, fmt.Errorf("a story begins with one of %v, not %q", slices.Sorted(maps.Keys(gits)), setting)
	}
	for _, words := range plot.Steps {
		if len(words) < 2 || verbs[words[0]].do == nil {
			return story{}, fmt.Errorf("%q is not one of %v and an object", words, slices.Sorted(maps.Keys(verbs)))
		}
		known := strings.Fields(verbs[words[0]].flags)
		for _, word := range words[2:] {
			if !slices.Contains(known, flagName(word)) {
				return story{}, fmt.Errorf("%s takes %v, not %q", words[0], known, word)
			}
		}
	}
	return story{setting[0], plot}, nil
}
