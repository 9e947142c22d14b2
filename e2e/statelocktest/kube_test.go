package statelocktest

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/kube"
)

const pod = "tf-runner-0"

func (s *site) withCluster(opts kube.Options) statelock.Options {
	cluster := s.cluster(opts)
	return statelock.Options{Policy: auto, Liveness: cluster.Liveness, Unlock: cluster.Unlock}
}

func TestNodeRefresh(t *testing.T) {
	onKubernetes(t, func(t *testing.T, s *site) {
		s.kube.CreatePod(pod)
		s.init().startRunner(askingPlan...).holding().killAll()
		// A test cannot choose its host name, so the lock is relabelled.
		// Its node's clock is behind, which makes the pod look younger than the lock.
		s.kube.SetHolder(s.holder(), "runner@"+pod, time.Now().Add(-time.Hour))
		locked := time.Now()
		require.NoError(t, os.RemoveAll(s.journal))
		trusting := s.withCluster(kube.Options{Pods: "tf-runner-*", TrustDeletion: true})

		s.kube.Must(http.MethodDelete, "/api/v1/NS/pods/"+pod, "")
		require.Contains(t, string(s.kube.Must(http.MethodGet, "/api/v1/NS/pods/"+pod, "")), "deletionTimestamp")
		s.refuses(trusting, "the holder is alive")

		// Creation times have whole seconds.
		time.Sleep(time.Until(locked.Add(time.Second)))
		s.kube.DeletePod(pod)
		s.kube.CreatePod(pod)
		s.refuses(s.withCluster(kube.Options{}), "nothing proves that the holder is gone")
		s.recovers(trusting)
	})
}

func TestFirstInitWedge(t *testing.T) {
	onKubernetes(t, func(t *testing.T, s *site) {
		s.kube.SetHolder("wedge", "runner@"+pod, time.Now().Add(-time.Hour))
		r := s.run(s.named(), "init")
		require.ErrorContains(t, r.err, "package kube's Unlock can", r.output)
		require.Equal(t, "wedge", s.holder())

		opts := s.withCluster(kube.Options{Pods: "tf-runner-*", TrustDeletion: true, Lease: kube.LeaseName("", kubetest.Suffix)})
		r = s.runWith(t.Context(), opts, "init")
		require.NoError(t, r.err, r.output)
		require.True(t, r.Unlocked)
		require.NoError(t, s.run(auto, plan...).err)
	})
}

func TestUnlockChangesOnlyTheLeaseThatItJudged(t *testing.T) {
	server := kubetest.Shared(t)
	t.Parallel()
	n := server.NewNamespace(t)
	n.GrantDocumentedRoles(n)
	lease := kubetest.Leases + "/" + kubetest.Lease
	unlock := func(beforePatch func()) error {
		cluster, err := kube.New(&http.Client{Transport: kubetest.RoundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPatch {
				beforePatch()
			}
			return n.Client(kubetest.Runner).Transport.RoundTrip(req)
		})}, kube.Options{Server: n.URL, Namespace: n.Name})
		require.NoError(t, err)
		return cluster.Unlock(t.Context(), statelock.Info{ID: "dead"})
	}
	lockAs := func(id string) { n.SetHolder(id, "a@b", time.Now()) }

	require.ErrorIs(t, unlock(nil), kube.ErrNotHeld, "there is no Lease")
	lockAs("dead")
	require.ErrorIs(t, unlock(func() { lockAs("live") }), kube.ErrNotHeld)
	require.Equal(t, "live", n.Holder())

	lockAs("dead")
	require.ErrorIs(t, unlock(func() { n.Must(http.MethodDelete, lease, ""); lockAs("dead") }), kube.ErrNotHeld, "it has a new UID")
	require.ErrorIs(t, unlock(func() { n.Must(http.MethodDelete, lease, "") }), statelock.ErrNotHeld, "it was deleted")
	lockAs("dead")
	require.NoError(t, unlock(func() {}))
	require.Empty(t, n.Holder())
	require.NotContains(t, string(n.Must(http.MethodGet, lease, "")), `"app.terraform.io/lock-info"`)

	n.Must(http.MethodPatch, lease, `{"spec":{"holderIdentity":"dead"}}`)
	require.NoError(t, unlock(func() {}), "it has no annotation")
	require.Contains(t, string(n.Must(http.MethodGet, "/api/v1/NS/secrets", "")), `"items":[]`, "a state was created")
}

func TestMissingOrRefusingLease(t *testing.T) {
	s := newSite(t, testkit.Terraform, kubetest.Shared(t))
	cluster, lock := s.cluster(kube.Options{Lease: kubetest.Lease}), statelock.Info{ID: "dead"}
	require.ErrorIs(t, cluster.Unlock(t.Context(), lock), statelock.ErrNotHeld)

	const admission = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
	s.kube.SetHolder(lock.ID, "a@b", time.Now())
	s.kube.Must(http.MethodPost, admission+"ies", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{
"matchConstraints":{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":%[1]q}},"resourceRules":[
{"apiGroups":["coordination.k8s.io"],"apiVersions":["v1"],"operations":["UPDATE"],"resources":["leases"]}]},
"validations":[{"expression":"false"}]}}`, s.kube.Name))
	s.kube.Must(http.MethodPost, admission+"ybindings", fmt.Sprintf(
		`{"metadata":{"name":%q},"spec":{"policyName":%[1]q,"validationActions":["Deny"]}}`, s.kube.Name))
	// The API server learns of the policy through a watch.
	lease := strings.Replace(kubetest.Leases, "NS", "namespaces/"+s.kube.Name, 1) + "/" + kubetest.Lease
	require.Eventually(t, func() bool {
		_, err := s.kube.Do(http.MethodPatch, lease, "{}")
		return err != nil
	}, testkit.Patience, 50*time.Millisecond)

	err := cluster.Unlock(t.Context(), lock)
	require.ErrorContains(t, err, "422")
	require.NotErrorIs(t, err, statelock.ErrNotHeld)
	require.Equal(t, lock.ID, s.holder())
}

// The tool writes the Lease here, so this shows that its time can be read.
func TestLeaseDatesTheToolsLock(t *testing.T) {
	onKubernetes(t, func(t *testing.T, s *site) {
		s.init()
		time.Sleep(time.Second) // so that init's lock has an earlier time than the pod
		s.kube.CreatePod(pod)
		s.startRunner(askingPlan...).holding().killAll()
		locked := time.Now()
		check := func(want statelock.Verdict) {
			for _, skew := range []time.Duration{-time.Hour, time.Hour} {
				lock := statelock.Info{ID: s.holder(), Who: "runner@" + pod, Created: locked.Add(skew)}
				verdict, err := s.cluster(kube.Options{Pods: "*", TrustDeletion: true}).Liveness(t.Context(), lock)
				require.NoError(t, err)
				require.Equal(t, want, verdict, skew)
			}
		}
		check(statelock.Alive)
		s.kube.Must(http.MethodPatch, "/api/v1/NS/pods/"+pod+"/status", `{"status":{"phase":"Failed","reason":"Evicted"}}`)
		check(statelock.Unknown)
		time.Sleep(time.Until(locked.Add(time.Second)))
		s.kube.DeletePod(pod)
		s.kube.CreatePod(pod)
		check(statelock.Gone)
	})
}

func TestForbiddenOrMisspeltIsNotGone(t *testing.T) {
	server := kubetest.Shared(t)
	t.Parallel()
	n := server.NewNamespace(t)
	judge := func(user, namespace string) (statelock.Verdict, error) {
		cluster, err := kube.New(n.Client(user), kube.Options{Server: n.URL, Namespace: namespace, Pods: "*", TrustDeletion: true})
		require.NoError(t, err)
		return cluster.Liveness(t.Context(), statelock.Info{Who: "runner@" + pod, Created: time.Now()})
	}
	verdict, err := judge(kubetest.Runner, n.Name)
	require.ErrorContains(t, err, "403")
	require.Equal(t, statelock.Unknown, verdict)
	verdict, err = judge(kubetest.Admin, "misspelt")
	require.ErrorContains(t, err, "404")
	require.Equal(t, statelock.Unknown, verdict)

	n.GrantDocumentedRoles(n)
	verdict, err = judge(kubetest.Runner, n.Name)
	require.NoError(t, err)
	require.Equal(t, statelock.Gone, verdict)
}

func TestPodNameForAPodWithAnotherHostName(t *testing.T) {
	s := newSite(t, testkit.Terraform, kubetest.Shared(t))
	s.kube.Must(http.MethodPost, "/api/v1/NS/pods", `{"metadata":{"name":"`+pod+`"},"spec":{"hostname":"runner","containers":[{"name":"a","image":"a"}]}}`)
	lock := statelock.Info{Who: "ci@runner", Created: time.Now().Add(time.Second)}
	verdict := func(podName func(statelock.Info) string) statelock.Verdict {
		verdict, err := s.cluster(kube.Options{Pods: "tf-runner-*", TrustDeletion: true, PodName: podName}).Liveness(t.Context(), lock)
		require.NoError(t, err)
		return verdict
	}
	named := func(statelock.Info) string { return pod }
	require.Equal(t, statelock.Unknown, verdict(nil))
	require.Equal(t, statelock.Unknown, verdict(func(statelock.Info) string { return "tf-runner-0/../x" }))
	require.Equal(t, statelock.Alive, verdict(named))
	s.kube.DeletePod(pod)
	require.Equal(t, statelock.Gone, verdict(named))
}
