package statemodel

import (
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// An author writes one story. Most of its steps work at or near one home, since runs that never meet show nothing.
type author struct {
	storykit.Dice
	story
	home   []string // flags
	paused []string // runners, once for each run
}

func newAuthor(seed, number uint64) *author {
	a := &author{Dice: storykit.NewDice(seed, number)}
	a.tool = a.Pick("terraform", "tofu")
	a.backend = a.Pick("http", "http", "http", "http", "http", "http", "http", "s3", "s3", "kubernetes")
	return a
}

// generate returns the same story for the same seed and number.
func generate(seed, number uint64) story {
	a := newAuthor(seed, number)
	a.Options = strings.Fields(a.Maybe(40, apart))
	a.home = []string{a.Maybe(30, dataDir), a.Maybe(20, secondState), a.Maybe(60, a.workspace())}
	if a.Chance(40) {
		a.add("apply", a.anyone(), a.near(10))
	}
	for range 1 + a.IntN(2) {
		a.mishap()
		for range a.IntN(3) {
			a.meanwhile()
		}
		a.reaction()
	}
	a.add("recover", a.guarded(), a.near(10), a.Maybe(40, auto), a.habits())
	return a.story
}

func (a *author) mishap() {
	runner := a.guarded()
	switch a.IntN(8) {
	case 0, 1, 2:
		a.add("apply", runner, a.near(10), unsaved, a.Maybe(15, old))
	case 3, 4, 5:
		runner = a.Pick(runner, runner, runner, plain)
		a.pause("hold", runner, a.near(10), a.Maybe(50, applying), a.Maybe(15, old))
		if a.Chance(25) {
			a.meanwhile()
		}
		a.end(runner, "kill", "kill", "cancel")
	default:
		// A waiter that began before the lock was taken looks most like its holder.
		a.pause("queue", runner, a.near(10), a.Maybe(20, brief), a.Maybe(20, auto), a.Maybe(15, old))
		a.pause("hold", a.Pick("b", plain, plain), a.near(30), a.Maybe(20, applying))
		a.end(runner, "cancel", "cancel", "kill", "kill", "finish")
	}
}

func (a *author) meanwhile() {
	switch n := a.IntN(10); {
	case n < 4:
		a.add("apply", a.Pick("a", "b", plain, plain), a.near(25), a.Maybe(15, unsaved), a.Maybe(20, old))
	case n < 6:
		a.pause("hold", a.anyone(), a.near(35), a.Maybe(30, applying), a.Maybe(40, auto))
	case n < 7:
		a.add("plan", a.anyone(), a.near(60), a.Maybe(30, old))
	case n < 8 && len(a.paused) > 0:
		a.end(a.Pick(a.paused...), "finish", "cancel", "kill")
	default:
		a.add("checkout", a.guarded(), a.Maybe(10, sharedDir), a.Maybe(50, moved))
	}
}

func (a *author) reaction() {
	switch n := a.IntN(10); {
	case n < 5 || len(a.paused) > 0 && n < 7:
		a.add("plan", a.guarded(), a.near(15), auto)
	default:
		a.add("status", a.guarded(), a.near(30), a.habits())
		if a.Chance(25) {
			a.meanwhile()
			a.add("again", a.guarded(), a.near(30))
		}
	}
}

func (a *author) pause(verb, runner string, flags ...string) {
	a.add(verb, runner, flags...)
	a.paused = append(a.paused, runner)
}

func (a *author) end(runner string, verbs ...string) {
	verb := a.Pick(verbs...)
	if verb == "kill" {
		a.add(verb, runner, a.Maybe(25, leader), a.Maybe(30, unsaved))
	} else {
		a.add(verb, runner, a.Maybe(50, unsaved))
	}
	if i := slices.Index(a.paused, runner); i >= 0 {
		a.paused = slices.Delete(a.paused, i, i+1)
	}
}

// near returns the home's flags, each kind changed with the given chance.
func (a *author) near(percent int) string {
	flags := slices.Clone(a.home)
	for i, flag := range []string{dataDir, secondState, a.workspace()} {
		if !a.Chance(percent) {
			continue
		}
		if flags[i] != "" {
			flag = ""
		}
		flags[i] = flag
	}
	return strings.Join(append(flags, a.Maybe(percent, localhost), a.Maybe(percent/2, sharedDir)), " ")
}

func (a *author) workspace() string {
	if a.backend == "http" { // it has none
		return ""
	}
	return a.Pick(prodByEnv, prodByEnv, prodByFile)
}

func (a *author) habits() string {
	return a.Maybe(50, newShell) + " " + a.Maybe(30, a.Pick(setAside, overwrite, raced))
}

func (a *author) guarded() string { return a.Pick("a", "a", "a", "a", "a", "a", "a", "b") }
func (a *author) anyone() string  { return a.Pick(runners...) }

func (a *author) add(verb, runner string, flags ...string) {
	a.Steps = append(a.Steps, append([]string{verb, runner}, strings.Fields(strings.Join(flags, " "))...))
}
