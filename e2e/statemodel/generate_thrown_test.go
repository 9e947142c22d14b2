package statemodel

import "fmt"

// generateThrown is [generate] for runners that share only a store.
func generateThrown(seed, number uint64) story {
	a := newAuthor(seed, number)
	a.Options = []string{thrown, apart}
	a.home = []string{"", "", a.Maybe(30, a.workspace())}
	if a.Chance(80) { // a plan on a new state is never released
		a.add("apply", a.Pick("a", "a", plain), a.near(0))
	}
	for range 1 + a.IntN(3)/2 {
		a.thrownMishap()
		for range 1 + a.IntN(2) {
			a.thrownReaction()
		}
		if len(a.paused) > 0 && a.Chance(40) {
			a.end(a.paused[0], "finish", "cancel", "kill")
			a.add("apply", a.guarded(), a.near(5), auto)
		}
	}
	a.add("recover", a.guarded(), a.near(0), a.Maybe(60, auto), a.Maybe(20, a.Pick(setAside, overwrite)))
	return a.story
}

func (a *author) thrownMishap() {
	runner, skew := a.Pick("a", "b"), a.Maybe(50, a.Pick(ahead, behind))
	if a.Chance(20) {
		a.add("apply", runner, a.near(5), unsaved, a.fault(60, 6))
		return
	}
	if a.Chance(10) { // a waiter looks most like the holder
		a.pause("queue", "a", a.near(5), auto)
		a.pause("hold", a.Pick("b", plain), a.near(5), auto, skew)
		a.end("a", "kill")
		return
	}
	a.pause("hold", runner, a.near(5), a.Maybe(85, auto), a.Maybe(35, applying), skew, a.fault(25, 2))
	switch n := a.IntN(10); {
	case n < 2:
		a.add("freeze", runner)
	case n < 4:
		a.add("cut", runner)
	case n < 9:
		a.end(runner, "kill")
	}
}

func (a *author) thrownReaction() {
	switch n := a.IntN(10); {
	case n < 4:
		a.add("plan", a.guarded(), a.near(5), auto, a.fault(70, mostRequests))
	case n < 7:
		a.add("apply", a.guarded(), a.near(5), auto, a.fault(50, mostRequests))
	case n < 9:
		a.add("plan", a.guarded(), a.near(0), auto) // a run that is to be paused is not apart, and sees a frozen holder
		a.pause("hold", a.guarded(), a.near(5), auto, a.Maybe(30, applying), a.Maybe(30, a.Pick(ahead, behind)))
	default:
		a.add("status", a.guarded(), a.near(5), a.fault(50, 6))
	}
}

// fault returns, with the given chance, one for any of a command's first requests.
func (a *author) fault(percent, requests int) string {
	if !a.Chance(percent) {
		return ""
	}
	if a.Chance(10) {
		return down
	}
	return fmt.Sprint(a.Pick(failing, losing, slowing), 1+a.IntN(requests))
}
