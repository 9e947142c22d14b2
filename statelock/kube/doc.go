// Package kube gives a statelock.Guard evidence about pods, and a release for
// the kubernetes backend that is safer than force-unlock. It speaks to the API
// server over the caller's [net/http.Client], without client-go, or
// with [InPod] as the pod's service account.
//
// Set statelock.Options.Liveness to [Cluster.Liveness] and Options.Unlock to
// [Cluster.Unlock]. Either works alone. They need these RBAC rules:
//
//	Unlock         leases (coordination.k8s.io): list, patch; with Options.Lease: get, patch
//	Liveness       pods: get; it also reads Leases as Unlock does, if it may
//	TrustDeletion  namespaces: get, for the pods' namespace
package kube
