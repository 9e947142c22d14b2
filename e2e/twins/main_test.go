// Package twins looks for ways in which procsafe differs from the plain tool. It plays generated stories in two
// worlds, one with the bare terraform or tofu and one with the stand-in or tfrun in front, and compares them after
// every step. A difference must be a row of docs/differences.md.
//
// Start at generate_test.go for what a story holds, pair_test.go for how it is played, and allowed_test.go for the rows.
package twins

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the stories")
	from     = flag.Uint64("from", 0, "the number of the first story")
	stories  = flag.Uint64("stories", 12, "how many stories to play")
	replay   = flag.String("story", "", "play this story, as a failure prints it, and no other")
	procsafe = flag.String("procsafe", "", "the absolute path of another procsafe binary; every story then goes through it")
	only     = flag.String("only", "", "fail only for differences that match: a file's path, \"exit code\" or \"output\"")
	shrinks  = flag.Int("shrink", 3, "how many failing stories to shrink, each of another kind")
)

var tools = map[string]testkit.Tool{"terraform": testkit.Terraform, "tofu": testkit.Tofu}

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"runner": playRunner}) }

func newStage(t *testing.T) stage {
	st := stage{tools: map[string]string{}, procsafe: *procsafe}
	for name, tool := range tools {
		st.tools[name] = tool.Path(t)
	}
	var err error
	st.only, err = regexp.Compile(*only)
	require.NoError(t, err, "-only")
	if st.procsafe == "" {
		st.procsafe, err = gobuild.Program(t.Context(), "cmd/procsafe")
		require.NoError(t, err)
	}
	return st
}

func TestStories(t *testing.T) {
	st := newStage(t)
	var (
		mu     sync.Mutex
		met    = map[string]int{}
		shrunk []string // kinds of failure
	)
	t.Cleanup(func() { t.Log("steps that needed each row:", met) })
	tell := func(name string, s story) {
		if *procsafe != "" {
			s.route = standIn
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed, rows := st.play(s)
			mu.Lock()
			for _, row := range rows {
				met[row]++
			}
			isNew := failed != nil && len(shrunk) < *shrinks && !slices.Contains(shrunk, failed.kind())
			if isNew {
				shrunk = append(shrunk, failed.kind())
			}
			mu.Unlock()
			if isNew {
				failed = st.shrink(failed)
			}
			if failed != nil {
				t.Errorf("the worlds differ. To replay, in e2e: go test ./twins -run TestStories -story '%s'\n%s", failed.story, failed)
			}
		})
	}
	if *replay != "" {
		s, err := parseStory(*replay)
		require.NoError(t, err)
		tell("replay", s)
		return
	}
	for number := *from; number < *from+*stories; number++ {
		tell(fmt.Sprint(number), generate(*seed, number))
	}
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
			if failed, _ := st.play(s); failed != nil {
				t.Error(failed)
			}
		})
	}
}

// shrink returns the failure of the same kind in the shortest form of the story.
func (st stage) shrink(shortest *failure) *failure {
	storykit.Shrink(shortest.story.Plot, func(plot storykit.Plot) (storykit.Plot, bool) {
		failed, _ := st.play(story{shortest.story.tool, shortest.story.route, plot})
		if failed == nil || failed.kind() != shortest.kind() {
			return plot, false
		}
		shortest = failed
		return failed.story.Plot, true
	})
	return shortest
}

func TestEveryStoryCanBeReplayedAndEveryVerbOccurs(t *testing.T) {
	seen := map[string]bool{}
	for number := range uint64(500) {
		s := generate(1, number)
		parsed, err := parseStory(s.String())
		require.NoError(t, err)
		require.Equal(t, generate(1, number).String(), parsed.String())
		for _, step := range s.Steps {
			seen[step[0]] = true
		}
	}
	assert.Len(t, seen, len(verbs))
}

func TestShrinkKeepsOnlyWhatTheFailureNeeds(t *testing.T) {
	long, err := parseStory("tofu tfrun chdir mirror; module net main; copy; run init -json -upgrade; prune; run plan -json")
	require.NoError(t, err)
	short := storykit.Shrink(long.Plot, func(p storykit.Plot) (storykit.Plot, bool) {
		return p, p.Has(withMirror) && strings.Contains(p.Text(), "-upgrade")
	})
	assert.Equal(t, "tofu tfrun mirror; run init -upgrade; run plan", short.Text(long.tool, long.route))
}
