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

	"github.com/procsafe/procsafe/statelock"
)

// maxHostname is where the kubelet cuts a pod's name to make its host name.
const maxHostname = 63

// Liveness judges the pod whose name is the host in lock.Who, or that
// [Options.PodName] names.
//
//   - Alive: the pod is older than the lock, also while it is Terminating. If it
//     is this process's own pod the verdict is Unknown, since the Guard knows more.
//   - Gone: every container that ran when the lock was taken has ended since.
//   - Gone with [Options.TrustDeletion], else Unknown: the pod was deleted, or
//     the pod of that name is younger than the lock and so is not its holder.
//   - Unknown: the lock names no host or no time, or the host is no runner's pod.
//
// Any failure gives Unknown and an error. A 404 is a failure, unless it is the
// API server's own word that this pod does not exist, in a namespace that does.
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
	case isNoSuchPod(err, name):
		if c.opts.TrustDeletion {
			// A namespace that is misspelt has no pods either.
			exists, err := request[struct{ Metadata metadata }](ctx, c, namespace, nil)
			if err != nil || exists.Metadata.Name != c.opts.PodNamespace {
				return statelock.Unknown, "", cmp.Or(err, errors.New("the reply is not a namespace; check Server"))
			}
		}
		verdict, why := c.deleted("it does not exist")
		return verdict, why, nil
	case err != nil:
		return statelock.Unknown, "", err
	case found.Metadata.Name != name || found.Metadata.CreationTimestamp.IsZero():
		return statelock.Unknown, "", errors.New("the reply is not that pod; check Server")
	}
	verdict, why := c.judgePod(found, lock)
	return verdict, why, nil
}

func (c *Cluster) judgePod(found pod, lock statelock.Info) (statelock.Verdict, string) {
	ownHost, _ := os.Hostname() // without one, no pod is ours
	switch {
	case c.opts.PodName == nil && (found.Spec.HostNetwork || cmp.Or(found.Spec.Hostname, found.Metadata.Name) != found.Metadata.Name):
		return statelock.Unknown, "it has another host name"
	case found.Metadata.CreationTimestamp.After(lock.Created.Add(c.opts.ClockSkew)):
		return c.deleted("it is younger than the lock, so it is a replacement")
	case found.endedSince(lock.Created):
		return statelock.Gone, "its containers have ended since the lock was taken"
	case found.Metadata.Name == ownHost:
		return statelock.Unknown, "it is this process's own"
	}
	return statelock.Alive, "it is older than the lock and may still run the holder"
}

func (c *Cluster) deleted(why string) (statelock.Verdict, string) {
	if c.opts.TrustDeletion {
		return statelock.Gone, why
	}
	return statelock.Unknown, why + "; set TrustDeletion to count that as gone"
}

func isNoSuchPod(err error, name string) bool {
	var failure *statusError
	return errors.As(err, &failure) && failure.code == http.StatusNotFound &&
		failure.status.Kind == "Status" && failure.status.Reason == "NotFound" &&
		failure.status.Details.Kind == "pods" && failure.status.Details.Name == name
}
