package kube

// This file turns a pod into a verdict, and has no effects.
//
// A lock's Created and the times in a pod's status are on a node's clock. A pod's
// creationTimestamp and a Lease's managedFields are on the API server's. A
// comparison across the two proves nothing: on a node that is behind, the holder's
// own pod looks younger than its lock. All but Created are rounded down to seconds.

import (
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock"
)

type pod struct {
	Metadata metadata
	Spec     struct {
		Hostname, NodeName string
		HostNetwork        bool
		Containers         []struct{ Name string }
	}
	Status struct {
		Phase                                                                string
		StartTime                                                            time.Time
		ContainerStatuses, InitContainerStatuses, EphemeralContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	RestartCount     int
	State, LastState struct {
		Running    *struct{ StartedAt time.Time }
		Terminated *struct {
			Reason     string
			FinishedAt time.Time
		}
	}
}

// lockTimes say when a lock was taken, on each clock.
type lockTimes struct {
	node   time.Time
	server time.Time // zero if no Lease tells
}

// A lineage says whether a pod took the lock, or only has the name of the one that did.
type lineage int

const (
	original lineage = iota
	replacement
	originalOrReplacement // nothing tells which
	contradictory         // the node says one, and the API server the other
)

func (opts Options) judgePod(p pod, locked lockTimes) (statelock.Verdict, string) {
	lineage := p.lineage(locked, opts.ClockSkew)
	switch ended := p.endedSince(locked.node); {
	case lineage == contradictory:
		return statelock.Unknown, "its node and the API server disagree on whether it is older than the lock"
	case lineage == replacement:
		return opts.deleted("it is younger than the lock, so it is a replacement")
	case ended && lineage == originalOrReplacement:
		return opts.deleted("it is a replacement, or its containers have ended since the lock was taken")
	case ended:
		return statelock.Gone, "its containers have ended since the lock was taken"
	case p.finished() || slices.ContainsFunc(p.containers(), containerStatus.lost) && !p.runsSince(locked.node):
		return statelock.Unknown, "it has stopped, but its node has not seen every container end"
	case lineage == originalOrReplacement:
		return statelock.Unknown, "it is a replacement, or its node's clock is behind"
	}
	return statelock.Alive, "it is older than the lock and may still run the holder"
}

func (opts Options) deleted(why string) (statelock.Verdict, string) {
	if opts.TrustDeletion {
		return statelock.Gone, why
	}
	return statelock.Unknown, why + "; set TrustDeletion to count that as gone"
}

// lineage relies on this: the pod that took a lock is older than the lock on the
// API server's clock, and also on its node's, however far apart the two are.
func (p pod) lineage(locked lockTimes, margin time.Duration) lineage {
	created, started := p.Metadata.CreationTimestamp, p.Status.StartTime
	startedLater := started.After(locked.node)
	switch {
	case !locked.server.IsZero() && !created.Before(locked.server.Add(margin)):
		if p.runsSince(locked.node) {
			return contradictory
		}
		return replacement
	case startedLater && locked.server.After(created):
		return contradictory
	case p.runsSince(locked.node):
		return original
	case startedLater:
		return replacement
	case locked.server.After(created) || !started.IsZero():
		// Nothing in it has ever ended, yet nothing is as old as the lock: a
		// clock was set back, or these are another node's times.
		if p.endedSince(locked.node) && !slices.ContainsFunc(p.containers(), containerStatus.everEnded) {
			return contradictory
		}
		return original
	case locked.server.IsZero() && !created.After(locked.node.Add(margin)) || locked.server.Equal(created):
		return original
	case p.Spec.NodeName == "" && len(p.containers()) == 0:
		return replacement // it has never had a node to run on
	}
	return originalOrReplacement
}

func (p pod) containers() []containerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses)
}

func (p pod) finished() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

// runsSince reports whether a container that is running was so at that time.
func (p pod) runsSince(locked time.Time) bool {
	return slices.ContainsFunc(p.containers(), func(c containerStatus) bool {
		return c.State.Running != nil && !c.State.Running.StartedAt.After(locked)
	})
}

// endedSince reports whether no process that ran in the pod at that time is left.
// A status can lag, so it counts only if it shows a later event, or is the last.
func (p pod) endedSince(locked time.Time) bool {
	all := p.containers()
	if len(p.Status.ContainerStatuses) < len(p.Spec.Containers) || p.runsSince(locked) ||
		slices.ContainsFunc(all, containerStatus.lost) {
		return false
	}
	return slices.ContainsFunc(all, func(c containerStatus) bool {
		return c.lastEvent().After(locked) || p.finished() && c.State.Terminated != nil
	})
}

// lastEvent is the container's latest start or end, or zero if it never started.
func (c containerStatus) lastEvent() time.Time {
	switch {
	case c.State.Running != nil:
		return c.State.Running.StartedAt
	case c.State.Terminated != nil:
		return c.State.Terminated.FinishedAt
	case c.LastState.Terminated != nil:
		return c.LastState.Terminated.FinishedAt
	}
	return time.Time{}
}

func (c containerStatus) everEnded() bool {
	return c.RestartCount > 0 || c.State.Terminated != nil || c.LastState.Terminated != nil
}

// lost reports whether the kubelet only assumes that the container has ended.
func (c containerStatus) lost() bool {
	end := c.State.Terminated
	if end == nil && c.State.Running == nil {
		end = c.LastState.Terminated
	}
	return end != nil && (end.Reason == "ContainerStatusUnknown" || end.FinishedAt.IsZero())
}
