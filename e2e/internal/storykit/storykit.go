// Package storykit holds what seeded tests share: stories that can be printed, replayed and shrunk.
package storykit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Step is a verb and its words. A word that begins with "-" is a flag, without which the step still makes sense.
type Step []string

func (s Step) String() string { return strings.Join(s, " ") }

// A Plot is the part of a story that can be cut: with any option, step or flag left out, it is still one.
type Plot struct {
	Options []string
	Steps   []Step
}

// Has reports whether the plot has the option.
func (p Plot) Has(option string) bool { return slices.Contains(p.Options, option) }

// Text returns the story as one line: the setting and the options, then each step after a semicolon.
func (p Plot) Text(setting ...string) string {
	parts := []string{strings.Join(slices.Concat(setting, p.Options), " ")}
	for _, step := range p.Steps {
		parts = append(parts, step.String())
	}
	return strings.Join(parts, "; ")
}

// Parse is the reverse of [Plot.Text], for a story whose setting has so many words. It fails
// only if a word of the setting or a step's verb is missing.
func Parse(text string, settingWords int) (setting []string, p Plot, err error) {
	parts := strings.Split(text, ";")
	head := strings.Fields(parts[0])
	if len(head) < settingWords {
		return nil, p, fmt.Errorf("a story begins with a setting of %d words, not with %q", settingWords, parts[0])
	}
	p.Options = head[settingWords:]
	for i, part := range parts[1:] {
		if p.Steps = append(p.Steps, strings.Fields(part)); len(p.Steps[i]) == 0 {
			return nil, p, fmt.Errorf("step %d is empty", i+1)
		}
	}
	return head[:settingWords], p, nil
}

// shrink returns a plot that still fails, and from which no one step, flag or option can be dropped.
// fails returns the plot up to the step that failed.
func shrink(p Plot, fails func(Plot) (Plot, bool)) Plot {
	// Going round, not back to the start, asks again for a refused cut only when all the others were tried.
	for next, refused := 0, 0; ; {
		candidates := p.simpler()
		if refused >= len(candidates) {
			return p
		}
		next %= len(candidates)
		if shorter, ok := fails(candidates[next]); ok {
			p, refused = shorter, 0
		} else {
			next, refused = next+1, refused+1
		}
	}
}

// simpler returns every plot that lacks one thing of p, but for its last step.
func (p Plot) simpler() (all []Plot) {
	for i := range len(p.Steps) - 1 {
		all = append(all, Plot{p.Options, without(p.Steps, i)})
	}
	for i := range p.Options {
		all = append(all, Plot{without(p.Options, i), p.Steps})
	}
	for i, step := range p.Steps {
		for j, word := range step {
			if strings.HasPrefix(word, "-") {
				steps := slices.Clone(p.Steps)
				steps[i] = without(step, j)
				all = append(all, Plot{p.Options, steps})
			}
		}
	}
	return all
}

func without[S ~[]E, E any](list S, i int) S { return slices.Concat(list[:i], list[i+1:]) }

// Dice make an author's choices.
type Dice struct{ *rand.Rand }

// NewDice returns dice that fall the same way for the same seed and number of a story.
func NewDice(seed, number uint64) Dice { return Dice{rand.New(rand.NewPCG(seed, number))} }

// Chance is true so many times in a hundred.
func (d Dice) Chance(percent int) bool { return d.IntN(100) < percent }

// Pick returns one of the words.
func (d Dice) Pick(words ...string) string { return words[d.IntN(len(words))] }

// Maybe returns the word so many times in a hundred, and otherwise "".
func (d Dice) Maybe(percent int, word string) string {
	if d.Chance(percent) {
		return word
	}
	return ""
}
