//go:build unix

package proctree

import (
	"time"
)

// lateScanInterval is how soon a tool that starts during the stop is seen.
// Terraform takes longer than that to reach its state.
const lateScanInterval = 40 * time.Millisecond

// ask sends the first signals, unless the runner has before it died. The caller
// calls keepAsking until the tree has ended.
func (s Stop) ask(cause Cause) (keepAsking func()) {
	t, progress := s.Tree, &s.Tree.progress
	t.Scan() // while parents still link to their children
	if !progress.Began {
		// Without /proc, tools cannot be told from the rest.
		progress.Began, progress.ByTools = true, s.Policy.Target == Tools && len(t.living) > 0
		t.wake()
	}
	if progress.ByTools {
		byTools := &toolStop{Stop: s}
		byTools.begin(cause)
		return byTools.follow
	}
	byGroup := groupStop{s}
	byGroup.begin(cause)
	return byGroup.follow
}
