package storykit

import (
	"flag"
	"regexp"
)

// Flags choose the stories that a test plays, and what it does about a failure.
type Flags struct {
	seed, from, stories uint64
	found               bool
	replay              string
	with, only          regexp.Regexp
	shrinks             int
}

// NewFlags adds the flags to the test's command line. By default it plays so many stories.
func NewFlags(stories uint64) *Flags {
	f, anything := new(Flags), regexp.MustCompile("")
	flag.Uint64Var(&f.seed, "seed", 1, "chooses the stories")
	flag.Uint64Var(&f.from, "from", 0, "the number of the first story")
	flag.Uint64Var(&f.stories, "stories", stories, "how many stories to play")
	flag.BoolVar(&f.found, "found", true, "also play the stories that have found a fault before")
	flag.StringVar(&f.replay, "story", "", "play this story, as a failure prints it, and no other")
	flag.TextVar(&f.with, "with", anything, "play only the stories whose text matches this pattern")
	flag.TextVar(&f.only, "only", anything, "heed only the violations or differences that match this pattern")
	flag.IntVar(&f.shrinks, "shrink", 3, "how many failing stories to shrink, each of another kind")
	return f
}

// Heeds reports whether a violation counts, by -only.
func (f *Flags) Heeds(violation string) bool { return f.only.MatchString(violation) }

// Replaying reports whether -story was given, whose reader wants every detail.
func (f *Flags) Replaying() bool { return f.replay != "" }
