package statemodel

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// The tool indents its own details by two spaces too, but none of them looks like a command.
	remedyLine   = regexp.MustCompile(`(?m)^  (\(?(?:cd |env |export |\w+=|\S*(?:procsafe|terraform|tofu) ).*)$`)
	worthShowing = regexp.MustCompile(`^(procsafe|Error|  ID:|Apply complete|Plan:|No changes)`)

	// These lines are the person's own word for what procsafe cannot know.
	confirmsLoss = regexp.MustCompile(` -(serial|force)\b`)
	namesTarget  = regexp.MustCompile(` -to\b`)

	endsALeftover = regexp.MustCompile(` -(push|set-aside|dismiss)\b`)
)

// Each round settles one unsaved state or one lock, and no story leaves more.
const mostRounds = 8

func (w *world) recover(j job) {
	for len(w.paused) > 0 {
		w.letFinish(w.paused[0], job{})
	}
	for range mostRounds {
		plan := w.tryPlan(j)
		if plan.code == 0 || w.violation != nil {
			return
		}
		if !w.follow(j, plan.output, map[string]bool{}) {
			w.violate(&violation{deadEnd, "no line that was offered works"})
			return
		}
	}
	w.violate(&violation{deadEnd, fmt.Sprintf("%d remedies did not help", mostRounds)})
}

func (w *world) status(j job) {
	w.configure(j, "")
	status := w.complete(w.start(j, true, []string{w.procsafe, "status"}))
	w.follow(j, status.output, map[string]bool{})
}

func (w *world) again(j job) {
	if w.lastRemedy != "" {
		w.configure(j, "")
		w.paste(j, w.lastRemedy, false) // the loss that was accepted then is no licence for another
	}
}

// follow pastes the lines that output offers, and those that they offer, until one has done something.
func (w *world) follow(j job, output string, tried map[string]bool) (done bool) {
	for _, line := range w.choose(j, output) {
		if tried[line] || w.violation != nil {
			continue
		}
		tried[line] = true
		pasted := w.paste(j, line, confirmsLoss.MatchString(line))
		if remedy := remedyOf(line); pasted.code == 0 && (remedy != "" || !remedyLine.MatchString(pasted.output)) {
			w.note("pasted and done: " + cmp.Or(remedy, "another line"))
			w.lastRemedy = line
			return true
		} else if remedy != "" {
			w.note("pasted and refused: " + remedy)
		}
		// Only a run that is still going is a reason to refuse and offer nothing.
		if pasted.code != 0 && len(w.paused) == 0 && !j.hasFault() && !remedyLine.MatchString(pasted.output) {
			w.violate(&violation{deadEnd, "this fails and offers nothing: " + line})
		}
		if w.follow(j, pasted.output, tried) {
			return true
		}
	}
	return false
}

// remedyOf returns "" for a line that only shows something.
func remedyOf(line string) string {
	for _, word := range []string{"-serial", "-push", "-set-aside", "unlock"} {
		if slices.Contains(strings.Fields(line), word) {
			return word
		}
	}
	return ""
}

// choose returns the lines that this person would paste, the likeliest first.
func (w *world) choose(j job, output string) (lines []string) {
	for _, match := range remedyLine.FindAllStringSubmatch(output, -1) {
		line := match[1]
		holderRuns := slices.ContainsFunc(w.paused, func(r *run) bool {
			return r.lock != "" && strings.Contains(line, r.lock)
		})
		// Naming a target is the person's judgement. This one can be sure only where there is no other.
		unsure := namesTarget.MatchString(line) && len(w.visited) > 1
		// Imports need an apply and the file's removal, which the kills of commandtest play through.
		imports := strings.Contains(line, " -imports") || strings.Contains(line, " state rm ")
		if !holderRuns && !unsure && !imports && (j.has(overwrite) || !confirmsLoss.MatchString(line)) {
			lines = append(lines, line)
		}
	}
	if j.has(setAside) {
		slices.Reverse(lines)
	}
	return lines
}

func (w *world) paste(j job, line string, lossAccepted bool) *run {
	dir, variables := w.dir(j), w.variables(j)
	if j.has(newShell) {
		dir, variables = w.rig.TempDir(), nil
	}
	var race *stall
	if j.has(raced) && remedyOf(line) == "-push" {
		race = newStall()
		w.gateway.nextLock.Store(race)
	}
	r := w.startIn(dir, variables, j, true, []string{"sh", "-c", line})
	if race != nil {
		w.overtake(r, race)
	}
	w.collect(r)
	w.check(lossAccepted)
	if remedy := remedyOf(line); r.code == 0 && remedy != "" && remedy != "unlock" {
		clear(w.unsettled) // which one it was is the business of procsafe
	}
	if r.code == 0 && endsALeftover.MatchString(line) {
		clear(w.unrecorded)
		for _, other := range w.paused {
			other.mayBeDismissed = true
		}
	}
	if slices.Contains(strings.Fields(line), "init") {
		clear(w.initialised)
	}
	return r
}

// overtake lets a colleague apply after a push has made its checks, and before it has the lock.
func (w *world) overtake(push *run, s *stall) {
	defer close(s.open)
	arrived := w.await(push, s.arrived)
	if w.gateway.nextLock.Store(nil); arrived {
		w.note("pushes that were raced")
		w.apply(job{plain, push.without(sharedDir, auto).flags})
	}
}
