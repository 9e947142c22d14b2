package twins

import (
	"fmt"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// A story is a setting and the steps that happen in it. Its text is one line:
//
//	tofu stand-in chdir; module net main; plain init; move net main 1; run init
//
// Any steps can be left out of a story and it is still one: a step with nothing to act on does nothing.
type story struct {
	tool          string // terraform or tofu
	route         string // standIn or library
	storykit.Plot        // with storyOptions and verbs
}

const (
	standIn = "stand-in"
	library = "tfrun"

	withChdir       = "chdir"        // commands start elsewhere, with -chdir
	withDataDir     = "data-dir"     // TF_DATA_DIR is set
	withPluginCache = "plugin-cache" // the user has a TF_PLUGIN_CACHE_DIR
	withMirror      = "mirror"       // providers come from a network mirror
	withSkip        = "skip"         // SkipUnchanged is on
)

var (
	machineOptions = []string{withChdir, withDataDir, withPluginCache, withMirror}
	storyOptions   = append(slices.Clip(machineOptions), withSkip)
)

func (s story) String() string { return s.Text(s.tool, s.route) }

func (s story) With(plot storykit.Plot) story {
	s.Plot = plot
	return s
}

func parseStory(text string) (story, error) {
	setting, plot, err := storykit.Parse(text, 2)
	if err != nil {
		return story{}, err
	}
	if tools[setting[0]].String() == "" || setting[1] != standIn && setting[1] != library {
		return story{}, fmt.Errorf("a story begins with terraform or tofu and then %s or %s, not %q", standIn, library, setting)
	}
	for _, option := range plot.Options {
		if !slices.Contains(storyOptions, option) {
			return story{}, fmt.Errorf("%q is none of the options %v", option, storyOptions)
		}
	}
	for _, words := range plot.Steps {
		if verbs[words[0]].do == nil {
			return story{}, fmt.Errorf("%q begins with none of %v", words, slices.Sorted(maps.Keys(verbs)))
		}
		if need := verbs[words[0]].words; len(words) <= need {
			return story{}, fmt.Errorf("%q needs %d words after its first", words, need)
		}
	}
	return story{setting[0], setting[1], plot}, nil
}
