//go:build linux

package syncmodel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// syncsPerStory counts those that are stopped, too.
const syncsPerStory = 10

// A story keeps to a few of these places, so that the remote and the person often meet. Each can be a file, a link,
// a directory or a submodule.
var (
	places = []string{"app", "envs", "envs/prod", "modules", "modules/vpc", "vpc", "app/a b"}
	names  = []string{"main.tf", "main.tf", "main.tf", "terraform.tfstate", "tfplan", "inner/main.tf"}
)

var settings = []string{
	"fetch.prune=true", "fetch.pruneTags=true", "fetch.unpackLimit=1", "fetch.recurseSubmodules=true",
	"fetch.writeCommitGraph=true", "transfer.fsckObjects=true", "protocol.version=0", "submodule.recurse=true",
	"core.autocrlf=true", "core.autocrlf=input", "core.eol=crlf", "core.untrackedCache=true", "core.splitIndex=true",
	"core.logAllRefUpdates=false", "core.abbrev=12", "feature.manyFiles=true", "index.sparse=true",
	"status.showUntrackedFiles=no", "diff.ignoreSubmodules=all", "diff.renames=copies", "diff.noprefix=true",
	"color.ui=always", "merge.ff=only", "init.defaultBranch=trunk", "clone.defaultRemoteName=upstream",
}

// An author makes up one story.
type author struct {
	storykit.Dice
	story
	places     []string
	familiar   []string // the paths that come up again and again
	revs       []string
	submodules bool
	habits     []string // the flags that this runner's Syncs mostly have
}

func generate(seed, number uint64) story {
	a := &author{Dice: storykit.NewDice(seed, number), revs: []string{"main"}}
	a.git = a.Pick("2.37", "2.39", "2.56", "2.56")
	a.Options = words(a.Maybe(4, lfs))
	if a.git == "2.56" && a.Chance(50) {
		a.Options = append(a.Options, reftable)
	}
	for _, i := range a.Perm(len(settings))[:a.IntN(4)] {
		a.Options = append(a.Options, settings[i])
	}
	// Git refuses a split index that is sparse, and loses one that has no checksum.
	if slices.Contains(a.Options, "index.sparse=true") || slices.Contains(a.Options, "feature.manyFiles=true") {
		a.Options = slices.DeleteFunc(a.Options, func(option string) bool { return option == "core.splitIndex=true" })
	}
	for _, i := range a.Perm(len(places))[:2+a.IntN(2)] {
		a.places = append(a.places, places[i])
	}
	a.submodules = a.Chance(20)
	a.habits = a.options()

	a.push("main", 5)
	toAndFro := a.submodules && a.Chance(40)
	if toAndFro {
		// A pull request turns a directory into a submodule. The remote is quiet, and the runner takes each in turn.
		place := a.place()
		a.say("push", "main", "-file:"+place+"/main.tf")
		a.say("push", "pr", "-sub:"+place)
		a.familiar = append(a.familiar, place+"/main.tf", place+"/tfplan", place+"/tfplan")
	}
	for syncs := range syncsPerStory {
		for range a.IntN(3) {
			if !toAndFro || a.Chance(20) {
				a.remote()
			}
		}
		if syncs > 0 {
			for range a.IntN(3) {
				a.person()
			}
		}
		if toAndFro {
			a.revs = []string{[]string{"pr", "main"}[syncs%2]}
		}
		a.sync(syncs < syncsPerStory-1 && a.Chance(25))
	}
	return a.story
}

func words(all ...string) []string {
	return slices.DeleteFunc(all, func(word string) bool { return word == "" })
}

func (a *author) say(step ...string) { a.Steps = append(a.Steps, words(step...)) }

func (a *author) path() string {
	switch {
	case len(a.familiar) > 0 && a.Chance(40):
		return a.Pick(a.familiar...)
	case a.Chance(20):
		return a.place()
	case a.Has(lfs) && a.Chance(40):
		return a.place() + "/data.bin"
	case a.Chance(10):
		return a.Pick(names...)
	}
	return a.place() + "/" + a.Pick(names...)
}

// place writes a space as a plus sign, since spaces part a story's words.
func (a *author) place() string { return strings.ReplaceAll(a.Pick(a.places...), " ", "+") }

func (a *author) remote() {
	if a.Chance(12) {
		a.say("tag", a.Pick("main", "pr"), a.Maybe(50, "-annotated"))
		a.revs = append(a.revs, tagName)
		return
	}
	branch := a.Pick("main", "main", "main", "main", "pr", "pr", "pr", "pr/2")
	a.revs = append(a.revs, branch)
	a.push(branch, 1+a.IntN(3))
}

func (a *author) push(branch string, changes int) {
	step := []string{"push", branch, a.Maybe(12, "-forced")}
	for range changes {
		switch {
		case a.submodules && a.Chance(30):
			step = append(step, a.Pick("-sub:", "-sub:", "-sub:", "-other-sub:")+a.place(), a.Maybe(8, "-rename-subs"))
		case a.Chance(12):
			step = append(step, a.Pick("-eol:crlf", "-eol:lf", "-eol:auto", "-eol:none", "-ignore", "-ignore"))
		default:
			path := a.path()
			a.familiar = append(a.familiar, path)
			step = append(step, a.Pick("-file:", "-file:", "-file:", "-file:", "-big:", "-exec:", "-link:", "-rm:")+path)
		}
	}
	a.say(step...)
}

func (a *author) person() {
	path := a.path()
	// After a stop, people tidy up, and what they do next is the hardest to tell from what the stop left.
	if last := a.Steps[len(a.Steps)-1]; a.Chance(5) || a.stoppedLast() && last[0] != "reset" && a.Chance(30) {
		a.say("reset", path)
	}
	keep := a.Pick("", "", "", "", "-stage", "-commit")
	switch {
	case a.Chance(12):
		a.say("delete", path, keep)
	case a.Chance(8):
		a.say("flag", path, a.Maybe(50, "-assume"))
		a.say(a.Pick("write", "write", "delete", "flag"), path)
	default:
		how := a.Pick("", "", "", "", "-append", "-shorten", "-empty", "-symlink")
		a.say("write", path, how, a.Maybe(40, "-replace"), keep)
	}
}

func (a *author) stoppedLast() bool {
	for _, step := range slices.Backward(a.Steps) {
		if step[0] == "sync" {
			return action{flags: step}.stops()
		}
	}
	return false
}

func (a *author) options() []string {
	cone := a.Pick(a.place(), a.place()+","+a.place())
	flags := words(
		a.Maybe(25, "-depth:"+a.Pick("1", "1", "2")), a.Maybe(20, "-sparse:"+cone), a.Maybe(20, "-tags"),
		a.Maybe(20, "-branch:"+a.Pick("main", "work")), a.Maybe(10, "-mirrors"),
	)
	if a.submodules && a.Chance(85) {
		flags = append(flags, "-submodules")
	}
	return flags
}

func (a *author) sync(stopped bool) {
	if a.Chance(12) {
		a.habits = a.options()
	}
	step := []string{"sync", a.Pick(a.revs...), a.Pick("", "", "", "", "-discard", "-discard", "-force")}
	if a.Chance(20) {
		step = append(step, "-id", a.Maybe(40, "-parent"))
	}
	if a.git != "2.37" && a.Chance(12) {
		step = append(step, "-merge:"+a.Pick("pr", "main"))
	}
	if stopped {
		a.push(a.Pick("main", strings.Replace(step[1], tagName, "main", 1)), 3) // so that there is work to stop
		moment := fmt.Sprint("-after:", 1+a.IntN(1+a.IntN(30)))
		if a.Chance(30) {
			moment = fmt.Sprint("-at:", 1+a.IntN(120))
		}
		step = append(step, moment, a.Pick("", "", "-alone", "-cancel"))
	}
	a.say(append(step, a.habits...)...)
}
