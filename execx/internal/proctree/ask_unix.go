//go:build unix

package proctree

import (
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// lateScanInterval is how soon a tool that starts during the stop is seen.
// Terraform takes longer than that to reach its state.
const lateScanInterval = 40 * time.Millisecond

// ask sends the first signals, unless the runner has before it died.
func (s Stop) ask(cause Cause) {
	t, progress := s.Tree, &s.Tree.progress
	t.Scan() // while parents still link to their children
	if !progress.Began {
		// Without /proc, tools cannot be told from the rest.
		progress.Began, progress.ByTools = true, s.Policy.Target == Tools && len(t.living) > 0
		t.wake()
	}
	switch {
	case progress.ByTools:
		s.askTools(cause)
	case progress.AskedRuns != nil || progress.AskedLeader:
	case s.Policy.Target == All:
		t.askAll(s.Policy.Signal)
	case s.Policy.Target == Tools && s.leaderHadSignal(cause):
		progress.AskedLeader = true
		t.report()
	default:
		t.askLeader(s.Policy.Signal)
	}
}

// keepAsking is called until the tree has ended.
func (s Stop) keepAsking() {
	t, sig := s.Tree, s.Policy.Signal
	if t.progress.ByTools {
		s.followTools()
		return
	}
	if t.progress.AskedRuns == nil && cmdutil.IsClosed(t.Exited()) {
		if t.Scan(); t.Alive() {
			t.askAll(sig)
		}
	}
	if t.progress.AskedRuns != nil {
		t.askOutsiders(sig)
	}
	if time.Since(t.inspected) < lateScanInterval {
		return
	}
	// A script that has outlived the signal is likely to start something.
	everyone := t.cast()
	if slices.ContainsFunc(everyone.all, func(a *actor) bool { return a.isShell }) {
		t.Scan()
		everyone = t.cast()
	}
	t.askLateTools(everyone, sig)
	t.endDeafLeader(everyone, sig)
}
