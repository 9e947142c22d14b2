//go:build linux

// Package syncmodel plays generated stories of a remote that changes, a person who works in a checkout, and a runner
// whose Syncs are sometimes killed. It judges each Sync from outside, by the invariants of invariants_test.go.
//
// Start at story_test.go for what a story says, generate_test.go for which are told, and ledger_test.go for what the
// person is owed.
package syncmodel

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	seed    = flag.Uint64("seed", 1, "chooses the stories")
	from    = flag.Uint64("from", 0, "the number of the first story")
	stories = flag.Uint64("stories", 8, "how many stories to play, each of 10 Syncs")
	found   = flag.Bool("found", true, "also play the stories that have found a fault before")
	replay  = flag.String("story", "", "play this story, as a failure prints it, and no other")
	source  = flag.String("source", testkit.RepoRoot(), "the absolute path of the procsafe source whose gitguard to test")
	only    = flag.String("only", "", "heed only the violations that match this pattern, such as \"lost file\"")
	with    = flag.String("with", "", "play only the stories whose text matches this pattern, such as \"-sparse\"")
	shrinks = flag.Int("shrink", 3, "how many failing stories to shrink")
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"submit": submit}) }

// A stage is what all stories share.
type stage struct {
	dir, driver string
	libraries   map[string][]entry
	only        *regexp.Regexp

	mu     sync.Mutex
	shrunk int
	tally  map[string]int // of what happened, to show that the stories reach it
}

func newStage(t *testing.T) *stage {
	st := &stage{driver: filepath.Join(t.TempDir(), "driver"), tally: map[string]int{}}
	var err error
	st.only, err = regexp.Compile(*only)
	require.NoError(t, err)

	// A file that is named on the command line takes its imports from the working directory's module.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", st.driver,
		filepath.Join(testkit.RepoRoot(), "e2e/syncmodel/driver/main.go"))
	build.Dir = *source
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	// Sync flushes what it writes, which costs nothing in memory.
	if st.dir, err = os.MkdirTemp("/dev/shm", "syncmodel"); err != nil {
		st.dir = t.TempDir()
	}
	t.Cleanup(func() {
		assert.NoError(t, os.RemoveAll(st.dir))
		for _, event := range slices.Sorted(maps.Keys(st.tally)) {
			t.Logf("%6d %s", st.tally[event], event)
		}
	})
	home := filepath.Join(st.dir, "libraries")
	st.libraries = newLibraries(newShell(t, home, story{git: "2.39"}), home)
	return st
}

// Generated stories have found these faults in an earlier release. The quick slice alone would miss most.
var foundStories = map[string]string{
	"overwritten in a cone": "2.56; push main; sync main; write app/main.tf; push main -exec:app/main.tf; " +
		"sync main -sparse:app",
	"shortened after a reset": "2.56; push main -file:envs/main.tf; push pr; sync pr; push main -file:envs/main.tf; " +
		"sync main -after:2; reset envs/main.tf; write envs/main.tf -shorten; sync pr",
	"submodule without files": "2.56; push pr -sub:vpc; sync pr -submodules; push main; sync main; write vpc/tfplan; " +
		"sync pr -submodules",
	"staged below a file": "2.56; push main -file:app; sync main; push main -rm:app/a+b; write app/a+b/inner/main.tf -replace -stage; sync main",
	"submodule after Force": "2.56; push main -file:modules/tfplan; push pr -other-sub:modules; sync pr -submodules; sync main -force; " +
		"sync pr -submodules",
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
	wanted, err := regexp.Compile(*with)
	require.NoError(t, err)
	maps.DeleteFunc(texts, func(_, text string) bool { return !wanted.MatchString(text) })
	require.NotEmpty(t, texts, "no story matches %s", *with)
	st := newStage(t)
	for name, text := range texts {
		s, err := parseStory(text)
		require.NoError(t, err)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed, events := st.play(t, s)
			if st.record(failed, events) {
				failed = st.shrink(t, failed)
			}
			if failed != nil {
				t.Errorf("%s\nTo replay, in e2e: go test ./syncmodel -run TestStories -story '%s'\n%s",
					failed.violation, failed.story, failed.transcript)
			}
		})
	}
}

// spend tallies what a Sync has cost, which tells the cost of the model's own work too.
func (st *stage) spend(driver *os.ProcessState) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if driver != nil {
		st.tally["ms of CPU inside Syncs"] += int((driver.UserTime() + driver.SystemTime()).Milliseconds())
	}
}

// record tallies a story, and reports whether its failure is one to shrink.
func (st *stage) record(failed *failure, events []string) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, event := range events {
		st.tally[event]++
	}
	if failed == nil {
		return false
	}
	st.tally["stories that failed: "+string(failed.broken)]++
	st.shrunk++
	return st.shrunk <= *shrinks
}

// shrink returns the failure of the same invariant in the shortest form of the story.
func (st *stage) shrink(t *testing.T, shortest *failure) *failure {
	storykit.Shrink(shortest.story.Plot, func(plot storykit.Plot) (storykit.Plot, bool) {
		failed, _ := st.play(t, story{shortest.story.git, plot})
		if failed == nil || failed.broken != shortest.broken {
			return plot, false
		}
		shortest = failed
		return failed.story.Plot, true
	})
	return shortest
}

func TestEveryStoryCanBeReplayedAndEveryFlagOccurs(t *testing.T) {
	seen := map[string]bool{}
	for number := range uint64(500) {
		s := generate(1, number)
		parsed, err := parseStory(s.String())
		require.NoError(t, err)
		require.Equal(t, generate(1, number).String(), parsed.String())
		for _, step := range s.Steps {
			seen[step[0]] = true
			for _, word := range step[2:] {
				seen[step[0]+flagName(word)] = true
			}
		}
	}
	for name, verb := range verbs {
		for _, word := range append(strings.Fields(verb.flags), "") {
			assert.True(t, seen[name+word], "%s %s", name, word)
		}
	}
}
