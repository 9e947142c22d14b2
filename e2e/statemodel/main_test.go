// Package statemodel plays generated stories of runners that share Terraform states, through the procsafe command and
// on real backends. After every command it asks the backend itself whether the invariants of invariants_test.go hold.
//
// Start at story_test.go for what a story says, generate_test.go for which are told, and person_test.go for who
// pastes what.
package statemodel

import (
	"flag"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	campaign  = storykit.NewFlags(12)
	kinds     = flag.String("backends", "http,s3,kubernetes", "play only the stories on these")
	withStore = flag.Bool("store", false, "generate stories of runners that share only a store")
	procsafe  = flag.String("procsafe", "", "the absolute path of another procsafe binary to test")
	release   = flag.String("release", "", "the absolute path of an earlier release, for the steps with -old")
)

var tools = map[string]testkit.Tool{"terraform": testkit.Terraform, "tofu": testkit.Tofu}

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"store": relayToStore}) }

// A stage is what all stories share.
type stage struct {
	procsafe, release string
	backends          map[string]backend
	canHide           bool // this user may make a PID namespace
}

func newStage(t *testing.T, all map[string]story) *stage {
	st := &stage{procsafe: *procsafe, release: *release, backends: map[string]backend{}}
	if st.procsafe == "" {
		st.procsafe = gobuild.Procsafe(t)
	}
	var err error
	st.procsafe, err = withRelay(st.procsafe, t.TempDir())
	require.NoError(t, err)
	if st.canHide = exec.Command(hide[0], append(hide[1:], "true")...).Run() == nil; !st.canHide {
		t.Log("every holder can be seen: hiding one needs the privilege to make a PID namespace")
	}
	for _, s := range all {
		if st.backends[s.backend] == nil {
			st.backends[s.backend] = backends[s.backend](t)
		}
	}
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

var model = storykit.Model[story]{
	Package: "statemodel", Flags: campaign, Generate: generate, Parse: parseStory, Found: foundStories,
}

// Each run plays these, for the store.
var thrownStories = map[string]string{
	"frozen plan":   "terraform http thrown apart; apply plain; hold a -auto -ahead; freeze a; plan b -auto; hold b; finish a",
	"cut-off apply": "tofu http thrown apart; hold a -auto -apply -behind; cut a; plan b -auto; kill a; apply b -auto; recover b",
	"lost upload":   "tofu http thrown apart; apply a -unsaved -fail4; plan b; recover b",
}

func TestStories(t *testing.T) {
	model := model
	model.Found = maps.Clone(foundStories)
	maps.Copy(model.Found, thrownStories)
	if *withStore {
		model.Generate = generateThrown
	}
	stories, wanted := model.Stories(t), strings.Split(*kinds, ",")
	maps.DeleteFunc(stories, func(_ string, s story) bool { return !slices.Contains(wanted, s.backend) })
	model.Tell(t, stories, storykit.NewTally(t), newStage(t, stories).play)
}

func TestEveryStoryCanBeReplayedAndEveryWordOccurs(t *testing.T) {
	seen, thrownModel := map[string]bool{}, storykit.Model[story]{Generate: generateThrown, Parse: parseStory}
	for _, s := range append(model.Replayable(t), thrownModel.Replayable(t)...) {
		for _, word := range slices.Concat(s.Steps...) {
			seen[word] = true
		}
	}
	words := slices.Concat(slices.Collect(maps.Keys(verbs)), runners, flags)
	assert.ElementsMatch(t, words, slices.Collect(maps.Keys(seen)))
}
