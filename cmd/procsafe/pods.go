package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/kube"
)

// usePods gives opts what PROCSAFE_PODS asks for, for the command ws. It returns the cluster if that has the
// command's Lease, and else nil.
//
// A deleted pod counts as ended, since controllers delete every runner's pod and leave no other evidence. The
// kubelet stops a pod before its object goes, unless that is forced: whoever sets the variable accepts that.
func usePods(opts *statelock.Options, ws statelock.Workspace, stderr screen) (*kube.Cluster, error) {
	if setting(podsVariable) == "" {
		return nil, nil
	}
	cluster, hasLease, err := kube.InPod(ws, kube.Options{Pods: setting(podsVariable), TrustDeletion: true})
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", podsVariable, err)
	}
	var told sync.Once // a command that waits for a lock asks again and again
	opts.Liveness = func(ctx context.Context, lock statelock.Info) (statelock.Verdict, error) {
		verdict, err := cluster.Liveness(ctx, lock)
		if err != nil {
			told.Do(func() { stderr.line("procsafe: the holder's pod cannot be checked: ", err.Error()) })
		}
		return verdict, err
	}
	if !hasLease {
		return nil, nil
	}
	opts.Unlock = cluster.Unlock
	return cluster, nil
}
