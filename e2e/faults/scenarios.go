package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/procsafe/procsafe/execx"
)

// A scenario is a world, a call to disturb in it, and what must hold afterwards.
// Only the calls run in the worker. No check uses the library.
type scenario struct {
	name string

	// prepare makes the world, once. Each trial gets a copy of its volume.
	prepare func(*lab)
	// start, if set, makes for one trial what no copy can hold, such as a process.
	start func(*lab) (stop func())

	earlier step // for prepare to crash; see [lab.crash]
	first   step // is disturbed
	next    step // must succeed afterwards; if it has no call, first is repeated

	// kept, if set, checks that no person's file and no record is lost.
	kept func(*lab) error
	// live, if set, checks the lock of a holder that is still at work. A power
	// cut would end the holder too, so such a scenario gets none.
	live func(*lab) error

	// plain marks the tools without the library. Their harm is shown, and is
	// proof that the checks can fail.
	plain bool
}

// A step is a call and its postcondition.
type step struct {
	before func(*lab) // what a person does ahead of a next step
	call   func(context.Context, site) (result string, err error)
	holds  func(l *lab, result string) error
	// durable means that the postcondition also holds after a power cut.
	durable bool
}

func scenarios() []scenario {
	return slices.Concat(syncScenarios(), cleanScenarios(), initScenarios(), storeScenarios(), guardScenarios())
}

func scenarioNamed(name string) scenario {
	all := scenarios()
	return all[slices.IndexFunc(all, func(sc scenario) bool { return sc.name == name })]
}

func (sc scenario) joins(c campaign) bool {
	if c.cutsPower() {
		return sc.live == nil
	}
	return !sc.plain || c != failingCalls
}

func (sc scenario) step(o order) step {
	switch {
	case o == earlierStep:
		return sc.earlier
	case o == nextStep && sc.next.call != nil:
		return sc.next
	}
	return sc.first
}

// quickRetry keeps the library's attempts, and drops the pauses between them.
var quickRetry = execx.Retry{Initial: time.Millisecond, Max: time.Millisecond}

// then prepares a world in stages.
func then(stages ...func(*lab)) func(*lab) {
	return func(l *lab) {
		for _, stage := range stages {
			stage(l)
		}
	}
}

// all joins checks.
func all(checks ...func(*lab) error) func(*lab) error {
	return func(l *lab) (err error) {
		for _, check := range checks {
			err = errors.Join(err, check(l))
		}
		return err
	}
}
