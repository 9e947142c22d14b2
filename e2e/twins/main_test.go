// Package twins looks for ways in which procsafe differs from the plain tool. It plays generated stories in two
// worlds, one with the bare terraform or tofu and one with the stand-in or tfrun in front, and compares them after
// every step. A difference must be a row of docs/differences.md.
//
// Start at generate_test.go for what a story holds, pair_test.go for how it is played, and allowed_test.go for the rows.
package twins

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	campaign = storykit.NewFlags(12)
	procsafe = flag.String("procsafe", "", "the absolute path of another procsafe binary; every story then goes through it")
)

var tools = map[string]testkit.Tool{"terraform": testkit.Terraform, "tofu": testkit.Tofu}

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"runner": playRunner}) }

func newStage(t *testing.T) stage {
	st := stage{tools: map[string]string{}, procsafe: *procsafe}
	for name, tool := range tools {
		st.tools[name] = tool.Path(t)
	}
	if st.procsafe == "" {
		st.procsafe = gobuild.Procsafe(t)
	}
	return st
}

var model = storykit.Model[story]{
	Package: "twins", Flags: campaign, Generate: generate, Parse: parseStory,
}

// TestStories tallies the steps that needed each row.
func TestStories(t *testing.T) {
	stories := model.Stories(t)
	for name, s := range stories {
		if *procsafe != "" {
			s.route = standIn
			stories[name] = s
		}
	}
	model.Tell(t, stories, storykit.NewTally(t), newStage(t).play)
}

// Generated stories have found these differences, which the quick slice would not meet again.
func TestFoundStories(t *testing.T) {
	st := newStage(t)
	for name, text := range map[string]string{
		"a retry shows all progress":                "tofu tfrun; module net commit; provider b 1.0.0; drop net init -json",
		"a failed init keeps its download":          "tofu tfrun; provider a 1.1.0; plain init; provider b 1.0.0; run init -json -lockfile=readonly",
		"a withdrawn release is not left installed": "tofu tfrun; provider b 1.0.0; run init; remove data; withdraw b 1.0.0; run init -json",
		"a failed upgrade keeps what it installed":  "tofu tfrun; module net main; module app main; run get; move net main 1; down app; run get -update; up; run get",
		"a bumped pin beside a failed upgrade":      "terraform tfrun; module net main; module app main; run get; module net commit; down app; run get -update; up; run get",
		"a new module beside a failed upgrade":      "tofu tfrun; module net main; run get; module db main; down net; run get -update",
		"a failed init keeps what was installed":    "tofu tfrun; provider a 1.0.0; run init; remove h1; withdraw a 1.0.0; run init",
	} {
		t.Run(name, func(t *testing.T) {
			s, err := parseStory(text)
			require.NoError(t, err)
			if failed, _ := st.play(t, s); failed != nil {
				t.Error(failed.Report)
			}
		})
	}
}

func TestEveryStoryCanBeReplayedAndEveryVerbOccurs(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range model.Replayable(t) {
		for _, step := range s.Steps {
			seen[step[0]] = true
		}
	}
	assert.Len(t, seen, len(verbs))
}
