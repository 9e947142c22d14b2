package storykit

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Story is a setting and a [Plot].
type Story[S any] interface {
	// String returns the text that the model can parse.
	String() string
	// With returns the same setting with another plot.
	With(Plot) S
}

// A Model is one kind of story.
type Model[S Story[S]] struct {
	Package  string // under e2e, for the command that replays a failure
	Flags    *Flags
	Generate func(seed, number uint64) S
	Parse    func(text string) (S, error)
	Found    map[string]string // by name: stories that have found a fault before
}

// A Failure is the first step of a story at which something went wrong.
type Failure struct {
	Plot   Plot   // up to that step
	Kind   string // what must stay the same while the story shrinks
	Report string
}

// A Player plays a story in a fresh world. It returns its failure or nil, and what happened, for the [Tally].
type Player[S any] func(*testing.T, S) (failed *Failure, events []string)

// Stories returns those that the flags choose, by name.
func (m Model[S]) Stories(t *testing.T) map[string]S {
	f, texts := m.Flags, map[string]string{}
	if f.found {
		maps.Copy(texts, m.Found)
	}
	for number := f.from; number < f.from+f.stories; number++ {
		texts[fmt.Sprint(number)] = m.Generate(f.seed, number).String()
	}
	if f.Replaying() {
		texts = map[string]string{"replay": f.replay}
	}
	stories := map[string]S{}
	for name, text := range texts {
		story, err := m.Parse(text)
		require.NoError(t, err)
		if f.with.MatchString(text) {
			stories[name] = story
		}
	}
	return stories
}

// Tell plays each story in a parallel subtest. It shrinks the first failure of each kind, as far
// as -shrink allows, and prints the command that replays it.
func (m Model[S]) Tell(t *testing.T, stories map[string]S, tally *Tally, play Player[S]) {
	require.NotEmpty(t, stories, "the flags leave no story to play")
	var mu sync.Mutex
	var shrunk []string
	claim := func(kind string) bool {
		mu.Lock()
		defer mu.Unlock()
		if len(shrunk) >= m.Flags.shrinks || slices.Contains(shrunk, kind) {
			return false
		}
		shrunk = append(shrunk, kind)
		return true
	}
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed, events := play(t, story)
			for _, event := range events {
				tally.Add(event, 1)
			}
			if failed == nil {
				return
			}
			tally.Add("stories that failed: "+failed.Kind, 1)
			if claim(failed.Kind) {
				failed = shortest(t, story, failed, play)
			}
			t.Errorf("To replay, in e2e: go test ./%s -run TestStories -story '%s'\n%s",
				m.Package, story.With(failed.Plot), failed.Report)
		})
	}
}

// shortest returns the failure of the same kind in the shortest form of the story.
func shortest[S Story[S]](t *testing.T, story S, best *Failure, play Player[S]) *Failure {
	shrink(best.Plot, func(plot Plot) (Plot, bool) {
		failed, _ := play(t, story.With(plot))
		if failed == nil || failed.Kind != best.Kind {
			return plot, false
		}
		best = failed
		return failed.Plot, true
	})
	return best
}

// Replayable returns many generated stories, each after a check that its seed and its text both bring it back.
func (m Model[S]) Replayable(t *testing.T) (stories []S) {
	for number := range uint64(500) {
		story, err := m.Parse(m.Generate(1, number).String())
		require.NoError(t, err)
		require.Equal(t, m.Generate(1, number).String(), story.String())
		stories = append(stories, story)
	}
	return stories
}

// A Tally counts what happened, to show that the stories reach it. It is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// NewTally returns one that is logged when the test ends.
func NewTally(t *testing.T) *Tally {
	tally := &Tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, event := range slices.Sorted(maps.Keys(tally.counts)) {
			t.Logf("%6d %s", tally.counts[event], event)
		}
	})
	return tally
}

// Add counts an event n times.
func (t *Tally) Add(event string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[event] += n
}
