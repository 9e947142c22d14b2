package twins

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A story is a setting and the steps that happen in it. Its text is one line:
//
//	tofu stand-in chdir; module net main; plain init; move net main 1; run init
//
// Any steps can be left out of a story and it is still one: a step with nothing to act on does nothing.
type story struct {
	tool    string   // terraform or tofu
	route   string   // standIn or library
	options []string // of storyOptions
	steps   []step
}

// A step is a verb of [verbs] and its words.
type step []string

const (
	standIn = "stand-in"
	library = "tfrun"

	withChdir       = "chdir"        // commands start elsewhere, with -chdir
	withDataDir     = "data-dir"     // TF_DATA_DIR is set
	withPluginCache = "plugin-cache" // the user has a TF_PLUGIN_CACHE_DIR
	withMirror      = "mirror"       // providers come from a network mirror
)

var storyOptions = []string{withChdir, withDataDir, withPluginCache, withMirror}

func (s step) String() string { return strings.Join(s, " ") }

func (s story) String() string {
	parts := []string{strings.Join(append([]string{s.tool, s.route}, s.options...), " ")}
	for _, step := range s.steps {
		parts = append(parts, step.String())
	}
	return strings.Join(parts, "; ")
}

func (s story) has(option string) bool { return slices.Contains(s.options, option) }

func parseStory(text string) (story, error) {
	parts := strings.Split(text, ";")
	setting := strings.Fields(parts[0])
	if len(setting) < 2 || tools[setting[0]].String() == "" || setting[1] != standIn && setting[1] != library {
		return story{}, fmt.Errorf("a story begins with terraform or tofu and then %s or %s, not %q", standIn, library, parts[0])
	}
	s := story{tool: setting[0], route: setting[1], options: setting[2:]}
	for _, option := range s.options {
		if !slices.Contains(storyOptions, option) {
			return story{}, fmt.Errorf("%q is none of the options %v", option, storyOptions)
		}
	}
	for _, part := range parts[1:] {
		words := strings.Fields(part)
		if len(words) == 0 || verbs[words[0]].do == nil {
			return story{}, fmt.Errorf("%q begins with none of %v", part, slices.Sorted(maps.Keys(verbs)))
		}
		if need := verbs[words[0]].words; len(words) <= need {
			return story{}, fmt.Errorf("%q needs %d words after its first", part, need)
		}
		s.steps = append(s.steps, words)
	}
	return s, nil
}

// shrink returns a story that still fails, and from which no one step, flag or option can be dropped.
// fails returns the story up to the step that failed.
func shrink(s story, fails func(story) (story, bool)) story {
	// Going round, not back to the start, asks again for a refused cut only when all the others were tried.
	for next, refused := 0, 0; ; {
		candidates := simpler(s)
		if refused >= len(candidates) {
			return s
		}
		next %= len(candidates)
		if shorter, ok := fails(candidates[next]); ok {
			s, refused = shorter, 0
		} else {
			next, refused = next+1, refused+1
		}
	}
}

// simpler returns every story that lacks one thing of s, but for its last step.
func simpler(s story) (all []story) {
	for i := range len(s.steps) - 1 {
		next := s
		next.steps = without(s.steps, i)
		all = append(all, next)
	}
	for i := range s.options {
		next := s
		next.options = without(s.options, i)
		all = append(all, next)
	}
	for i, step := range s.steps {
		for j, word := range step {
			if strings.HasPrefix(word, "-") {
				next := s
				next.steps = slices.Clone(s.steps)
				next.steps[i] = without(step, j)
				all = append(all, next)
			}
		}
	}
	return all
}

func without[S ~[]E, E any](list S, i int) S { return slices.Concat(list[:i], list[i+1:]) }
