// Package statemodel plays generated stories of runners that share Terraform states, through the procsafe command and
// on real backends. After every command it asks the backend itself whether the invariants of invariants_test.go hold.
//
// Start at story_test.go for what a story says, generate_test.go for which are told, and person_test.go for who
// pastes what.
package statemodel

import (
	"flag"
	"fmt"
	"maps"
	"os/exec"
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
	found    = flag.Bool("found", true, "also play the stories that have found a fault before")
	kinds    = flag.String("backends", "http,s3,kubernetes", "play only the stories on these")
	replay   = flag.String("story", "", "play this story, as a failure prints it, and no other")
	procsafe = flag.String("procsafe", "", "the absolute path of another procsafe binary to test")
	release  = flag.String("release", "", "the absolute path of an earlier release, for the steps with -old")
	only     = flag.String("only", "", "heed only the violations that match this pattern, such as \"live lock\"")
	shrinks  = flag.Int("shrink", 3, "how many failing stories to shrink, each for another invariant")
)

var tools = map[string]testkit.Tool{"terraform": testkit.Terraform, "tofu": testkit.Tofu}

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// A stage is what all stories share.
type stage struct {
	procsafe, release string
	backends          map[string]backend
	only              *regexp.Regexp
	canHide           bool // this user may make a PID namespace

	mu     sync.Mutex
	shrunk []invariant
	tally  map[string]int // of what happened, to show that the stories reach it
}

func newStage(t *testing.T, all []story) *stage {
	st := &stage{procsafe: *procsafe, release: *release, backends: map[string]backend{}, tally: map[string]int{}}
	var err error
	st.only, err = regexp.Compile(*only)
	require.NoError(t, err)
	if st.procsafe == "" {
		st.procsafe, err = gobuild.Program(t.Context(), "cmd/procsafe")
		require.NoError(t, err)
	}
	if st.canHide = exec.Command(hide[0], append(hide[1:], "true")...).Run() == nil; !st.canHide {
		t.Log("every holder can be seen: hiding one needs the privilege to make a PID namespace")
	}
	for _, s := range all {
		if st.backends[s.backend] == nil {
			st.backends[s.backend] = backends[s.backend](t)
		}
	}
	t.Cleanup(func() {
		for _, event := range slices.Sorted(maps.Keys(st.tally)) {
			t.Logf("%6d %s", st.tally[event], event)
		}
	})
	return st
}

// Generated stories have found these faults in an earlier release. The quick slice alone would miss most.
var foundStories = map[string]string{
	"push to default":    "tofu s3; apply a -data -prod -unsaved; status a -data",
	"push to prod":       "terraform kubernetes; apply a -unsaved; apply a -localhost; recover a -prod",
	"push an orphan's":   "terraform http; hold a -apply; hold a -second; kill a -leader -unsaved; recover a -second",
	"push over an apply": "tofu http; apply b; apply a -unsaved; apply plain; status a",
	"push in a race":     "tofu kubernetes; apply a -second -selected -unsaved; recover a -second -selected -raced",
	"cancelled waiter":   "terraform http; queue a; hold b -localhost; cancel a; plan a -auto",
	"killed waiter":      "terraform http apart; queue a; kill a; hold b; plan a -auto",
}

func TestStories(t *testing.T) {
	texts := map[string]string{}
	if *found {
		maps.Copy(texts, foundStories)
	}
	for number := *from; number < *from+*stories; number++ {
		texts[fmt.Sprint(number)] = generate(*seed, number).String()
	}
	if *replay != "" {
		texts = map[string]string{"replay": *replay}
	}
	named := map[string]story{}
	for name, text := range texts {
		s, err := parseStory(text)
		require.NoError(t, err)
		if slices.Contains(strings.Split(*kinds, ","), s.backend) {
			named[name] = s
		}
	}
	require.NotEmpty(t, named, "no story is on %s", *kinds)
	tell(t, named)
}

func tell(t *testing.T, named map[string]story) {
	st := newStage(t, slices.Collect(maps.Values(named)))
	for name, s := range named {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed, events := st.play(t, s)
			if st.record(failed, events) {
				failed = st.shrink(t, failed)
			}
			if failed != nil {
				t.Errorf("%s\nTo replay, in e2e: go test ./statemodel -run TestStories -story '%s'\n%s",
					failed.violation, failed.story, failed.transcript)
			}
		})
	}
}

// record tallies a story, and reports whether its failure is one to shrink.
func (st *stage) record(failed *failure, events []string) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, event := range events {
		st.tally[event]++
	}
	if failed == nil || len(st.shrunk) >= *shrinks || slices.Contains(st.shrunk, failed.broken) {
		return false
	}
	st.shrunk = append(st.shrunk, failed.broken)
	return true
}

// shrink returns the failure of the same invariant in the shortest form of the story.
func (st *stage) shrink(t *testing.T, shortest *failure) *failure {
	storykit.Shrink(shortest.story.Plot, func(plot storykit.Plot) (storykit.Plot, bool) {
		failed, _ := st.play(t, story{shortest.story.tool, shortest.story.backend, plot})
		if failed == nil || failed.broken != shortest.broken {
			return plot, false
		}
		shortest = failed
		return failed.story.Plot, true
	})
	return shortest
}

func TestEveryStoryCanBeReplayedAndEveryWordOccurs(t *testing.T) {
	seen := map[string]bool{}
	for number := range uint64(500) {
		s := generate(1, number)
		parsed, err := parseStory(s.String())
		require.NoError(t, err)
		require.Equal(t, generate(1, number).String(), parsed.String())
		for _, word := range slices.Concat(s.Steps...) {
			seen[word] = true
		}
	}
	words := slices.Concat(slices.Collect(maps.Keys(verbs)), runners, flags)
	assert.ElementsMatch(t, words, slices.Collect(maps.Keys(seen)))
}
