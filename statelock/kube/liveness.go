package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock"
)

// maxHostname is where the kubelet cuts a pod's name to make its host name.
const maxHostname = 63

// Liveness judges the pod whose name is the host in lock.Who, or that
// [Options.PodName] names.
//
//   - Alive: the pod is older than the lock and has not stopped, also while it is
//     Terminating. If it is this process's own pod the verdict is Unknown, since
//     the Guard knows more.
//   - Gone: every container that ran when the lock was taken has ended since.
//   - Gone with [Options.TrustDeletion], else Unknown: the pod was deleted, or
//     the pod of that name is younger than the lock and so is not its holder.
//   - Unknown: the lock names no host or no time, the host is no runner's pod, the
//     pod has stopped and its node did not see how, or its age cannot be told.
//
// The clocks of the nodes and the API server need not agree. The pod's age is
// judged by the lock's Lease, if there is one that the client may read, and by the
// times that the pod's node reports.
//
// A failure gives Unknown and an error. A 404 for the pod is a failure, unless it is
// the API server's own word that this pod does not exist, in a namespace that does.
//
// Without a Lease, as on another backend, a replacement is recognised only once its node reports
// it, or while it has no node. One on a node with a slower clock can then pass for the holder, and
// no node's clock may be set back under a run. A host name with a dot, or of 62 characters or more,
// is Unknown.
func (c *Cluster) Liveness(ctx context.Context, lock statelock.Info) (statelock.Verdict, error) {
	name, ok := c.podName(lock)
	if !ok {
		return statelock.Unknown, nil
	}
	verdict, why, err := c.judge(ctx, name, lock)
	if err != nil {
		return statelock.Unknown, fmt.Errorf("kube: looking for pod %s: %w", name, err)
	}
	c.opts.Logger.InfoContext(ctx, "judged the holder's pod", "pod", name, "verdict", verdict.String(), "reason", why)
	return verdict, nil
}

func (c *Cluster) podName(lock statelock.Info) (string, bool) {
	isRunner := func(name string) bool {
		matches, _ := path.Match(cmp.Or(c.opts.Pods, "*"), name) // New checked the pattern
		return matches && objectName.MatchString(name) && !lock.Created.IsZero()
	}
	if c.opts.PodName != nil {
		name := c.opts.PodName(lock)
		return name, isRunner(name)
	}
	at := strings.LastIndexByte(lock.Who, '@')
	host := lock.Who[at+1:]
	// A dot means a domain or a node, and a name near the limit may have been cut.
	return host, at >= 0 && isRunner(host) && !strings.Contains(host, ".") && len(host) < maxHostname-1
}

func (c *Cluster) judge(ctx context.Context, name string, lock statelock.Info) (statelock.Verdict, string, error) {
	namespace := "/api/v1/namespaces/" + c.opts.PodNamespace
	found, err := request[pod](ctx, c, namespace+"/pods/"+name, nil)
	switch {
	case isNotFound(err, "pods", name):
		if c.opts.TrustDeletion {
			// A namespace that is misspelt has no pods either.
			exists, err := request[struct{ Metadata metadata }](ctx, c, namespace, nil)
			if err != nil || exists.Metadata.Name != c.opts.PodNamespace {
				return statelock.Unknown, "", cmp.Or(err, errors.New("the reply is not a namespace; check Server"))
			}
			if err := c.checkOwnPod(ctx, namespace+"/pods/"); err != nil {
				return statelock.Unknown, "", err
			}
		}
		verdict, why := c.opts.deleted("it does not exist")
		return verdict, why, nil
	case err != nil:
		return statelock.Unknown, "", err
	case found.Metadata.Name != name || found.Metadata.CreationTimestamp.IsZero():
		return statelock.Unknown, "", errors.New("the reply is not that pod; check Server")
	case c.opts.PodName == nil && (found.Spec.HostNetwork || cmp.Or(found.Spec.Hostname, name) != name):
		return statelock.Unknown, "it has another host name", nil
	}
	taken, err := c.takenAt(ctx, lock.ID)
	verdict, why := c.opts.judgePod(found, lockTimes{node: lock.Created, server: taken})
	ownHost, _ := os.Hostname() // without one, no pod is ours
	switch {
	case verdict == statelock.Alive && name == ownHost:
		return statelock.Unknown, "it is this process's own", nil
	case verdict != statelock.Alive && err != nil: // a sign of life needs no Lease
		return statelock.Unknown, "", err
	}
	return verdict, why, nil
}

// takenAt returns when a lock was taken, on the API server's clock. That is zero
// for another backend's lock, and for a client that may read only pods.
func (c *Cluster) takenAt(ctx context.Context, id string) (time.Time, error) {
	if id == "" {
		return time.Time{}, nil // it would match every free Lease
	}
	held, err := c.findLease(ctx, id)
	if errors.Is(err, ErrNotHeld) || hasStatus(err, http.StatusForbidden, http.StatusNotFound) {
		return time.Time{}, nil
	}
	return held.holderWritten(), err
}
