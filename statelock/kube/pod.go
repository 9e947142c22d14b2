package kube

import (
	"slices"
	"time"
)

type pod struct {
	Metadata metadata
	Spec     struct {
		Hostname    string
		HostNetwork bool
		Containers  []struct{ Name string }
	}
	Status struct {
		Phase                                                                string
		ContainerStatuses, InitContainerStatuses, EphemeralContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	State, LastState struct {
		Running    *struct{ StartedAt time.Time }
		Terminated *termination
	}
}

type termination struct {
	Reason     string
	FinishedAt time.Time
}

// witnessed excludes the end that is assumed for a container that was lost.
func (t *termination) witnessed() bool {
	return t != nil && t.Reason != "ContainerStatusUnknown" && !t.FinishedAt.IsZero()
}

// endedSince reports whether no process that ran in the pod at that time is
// left. A status can lag, so each container must show an event that is later.
// Its times are on the node's clock, as the lock's is, and are rounded down.
func (p pod) endedSince(locked time.Time) bool {
	status := p.Status
	if len(status.ContainerStatuses) == 0 || len(status.ContainerStatuses) < len(p.Spec.Containers) {
		return false
	}
	final := status.Phase == "Succeeded" || status.Phase == "Failed"
	for _, container := range status.ContainerStatuses {
		if !container.endedSince(locked) && (!final || !container.State.Terminated.witnessed()) {
			return false
		}
	}
	return !slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.EphemeralContainerStatuses),
		func(sidecar containerStatus) bool { return sidecar.State.Running != nil && !sidecar.endedSince(locked) })
}

func (c containerStatus) endedSince(locked time.Time) bool {
	if running := c.State.Running; running != nil {
		return running.StartedAt.After(locked)
	}
	last := c.State.Terminated
	if last == nil {
		last = c.LastState.Terminated
	}
	return last.witnessed() && last.FinishedAt.After(locked)
}
