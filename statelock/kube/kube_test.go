package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

// These tests cover the replies that a healthy API server does not give. Those
// with a real one are in the e2e module.
func TestMain(m *testing.M) { testkit.Main(m, nil) }

var lock = statelock.Info{ID: "id", Who: "runner@tf-0", Created: time.Date(2026, 1, 1, 12, 0, 0, 5e8, time.UTC)}

const (
	noSuchPod = `{"kind":"Status","reason":"NotFound","details":{"kind":"pods","name":"tf-0"}}`
	heldLease = `{"metadata":{"name":"lock","uid":"u"},"spec":{"holderIdentity":"id"}}`
)

func serve(t *testing.T, opts Options, handler http.HandlerFunc) *Cluster {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	opts.Server, opts.Namespace, opts.Pods, opts.TrustDeletion = server.URL+"/", "ns", "*", true
	cluster, err := New(server.Client(), opts)
	require.NoError(t, err)
	return cluster
}

func reply(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func TestNoFailureMeansGoneOrReleased(t *testing.T) {
	check := func(cluster *Cluster) {
		verdict, err := cluster.Liveness(t.Context(), lock)
		require.Error(t, err)
		require.Equal(t, statelock.Unknown, verdict)
		err = cluster.Unlock(t.Context(), lock)
		require.Error(t, err)
		require.NotErrorIs(t, err, ErrNotHeld)
	}
	for _, code := range []int{200, 401, 403, 404, 409, 422, 429, 500, 502, 503, 504} {
		for _, body := range []string{"", "<html>", "{}", noSuchPod} {
			check(serve(t, Options{}, reply(code, body)))
			check(serve(t, Options{Lease: "lock"}, reply(code, body)))
		}
	}
	check(serve(t, Options{Timeout: time.Millisecond}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
}

func TestOnlyThePodsOwnNotFoundIsADeletion(t *testing.T) {
	for body, want := range map[string]statelock.Verdict{
		noSuchPod: statelock.Gone,
		strings.Replace(noSuchPod, "tf-0", "tf-1", 1):       statelock.Unknown,
		strings.Replace(noSuchPod, "pods", "namespaces", 1): statelock.Unknown,
		"404 page not found":                                statelock.Unknown,
	} {
		verdict, _ := serve(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/v1/namespaces/ns" {
				reply(200, `{"metadata":{"name":"ns"}}`)(w, r)
			} else {
				reply(404, body)(w, r)
			}
		}).Liveness(t.Context(), lock)
		require.Equal(t, want, verdict, body)
	}
}

func podJSON(name, created, spec, status string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"creationTimestamp":"2026-01-01T%sZ"},"spec":{%s},"status":{%s}}`, name, created, spec, status)
}

// servePod serves a pod, and a Lease that was taken at that time. With "" there is none.
func servePod(t *testing.T, pod, taken string) *Cluster {
	leases := `{"items":[]}`
	if taken != "" {
		leases = `{"items":[{"spec":{"holderIdentity":"id"},"metadata":{"managedFields":[
{"time":"2026-01-01T23:00:00Z","fieldsV1":{"f:metadata":{}}},
{"time":"2026-01-01T` + taken + `Z","fieldsV1":{"f:spec":{"f:holderIdentity":{}}}}]}}]}`
	}
	return serve(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/leases") {
			reply(200, leases)(w, r)
		} else {
			reply(200, pod)(w, r)
		}
	})
}

func running(at string) string { return `{"state":{"running":{"startedAt":"2026-01-01T` + at + `Z"}}}` }

func ended(field, reason, at string) string {
	return `{"` + field + `":{"terminated":{"reason":"` + reason + `","finishedAt":"2026-01-01T` + at + `Z"}}}`
}

func containers(statuses ...string) string {
	return `"containerStatuses":[` + strings.Join(statuses, ",") + "]"
}

func TestPodVerdicts(t *testing.T) {
	const waiting, failed = `{"state":{"waiting":{}}}`, `"phase":"Failed",`
	afterInit := func(status string) string { return `"initContainerStatuses":[` + status + "]," + containers(waiting) }
	const before, after = "11:00:00", "13:00:00"
	for name, c := range map[string]struct {
		created, spec, status string
		want                  statelock.Verdict
	}{
		"running":           {before, "", containers(running(before)), statelock.Alive},
		"no status":         {before, "", "", statelock.Alive},
		"replacement":       {"12:00:02", "", "", statelock.Gone},
		"within the skew":   {"12:00:01", "", "", statelock.Alive},
		"restarted":         {before, "", containers(running(after)), statelock.Gone},
		"one restarted":     {before, "", containers(running(after), running(before)), statelock.Alive},
		"one has no status": {before, `"containers":[{},{}]`, containers(running(after)), statelock.Alive},
		"sidecar runs on":   {before, "", containers(running(after)) + `,"initContainerStatuses":[` + running(before) + "]", statelock.Alive},
		"crash loop":        {before, "", containers(ended("lastState", "OOMKilled", after)), statelock.Gone},
		"status lags":       {before, "", containers(ended("state", "Error", before)), statelock.Alive},
		"failed":            {before, "", `"phase":"Failed",` + containers(ended("state", "Error", "12:00:00")), statelock.Gone},
		"node lost":         {before, "", `"phase":"Failed",` + containers(running(before)), statelock.Unknown},
		"container lost":    {before, "", `"phase":"Failed",` + containers(ended("state", "ContainerStatusUnknown", after)), statelock.Unknown},
		"lost, to restart":  {before, "", containers(ended("lastState", "ContainerStatusUnknown", after)), statelock.Unknown},
		"evicted":           {before, "", failed + `"reason":"Evicted"`, statelock.Unknown},
		"init failed":       {before, "", failed + afterInit(ended("state", "OOMKilled", "12:00:00")), statelock.Gone},
		"init crash loop":   {before, "", afterInit(ended("lastState", "OOMKilled", after)), statelock.Gone},
		"init runs":         {before, "", afterInit(running(before)), statelock.Alive},
		"one ended earlier": {before, "", containers(ended("state", "Completed", before), running(after)), statelock.Gone},
		"slow node":         {"12:00:05", "", containers(running("11:59:59")), statelock.Alive},
		"slow node or new":  {"12:00:05", `"nodeName":"n"`, "", statelock.Unknown},
		"host network":      {after, `"hostNetwork":true`, "", statelock.Unknown},
		"other host name":   {after, `"hostname":"x"`, "", statelock.Unknown},
	} {
		verdict, err := servePod(t, podJSON("tf-0", c.created, c.spec, c.status), "").Liveness(t.Context(), lock)
		require.NoError(t, err, name)
		require.Equal(t, c.want, verdict, name)
	}
}

func TestVerdictIsTheSameAtAnySkew(t *testing.T) {
	const alive, gone, unknown = statelock.Alive, statelock.Gone, statelock.Unknown
	started := func(at string) string { return `"startTime":"2026-01-01T` + at + `Z",` }
	first := func(at string) string { return started(at) + containers(running(at)) }
	restarted := started("11:59:58") + containers(`{"restartCount":1,`+running("12:00:09")[1:])
	for name, c := range map[string]struct {
		created        time.Duration // after the lock was taken
		status         string        // on the node's clock
		needsLease     bool
		wary, trusting statelock.Verdict
	}{
		"live":                    {-3 * time.Second, first("11:59:58"), false, alive, alive},
		"live, not reported":      {-3 * time.Second, "", true, alive, alive},
		"live, clock set back":    {-3 * time.Second, first("12:30:00"), true, unknown, unknown},
		"live, started, set back": {-3 * time.Second, started("11:59:58") + containers(running("12:30:00")), false, unknown, unknown},
		"restarted":               {-3 * time.Second, restarted, false, gone, gone},
		"replaced":                {3 * time.Second, first("12:00:04"), false, unknown, gone},
		"replaced, not reported":  {3 * time.Second, "", true, unknown, gone},
		"replaced and restarted":  {3 * time.Second, restarted, true, unknown, gone},
		"API servers disagree":    {3 * time.Second, first("11:59:58"), true, unknown, unknown},
	} {
		for _, skew := range []time.Duration{-time.Hour, -5 * time.Second, 0, 5 * time.Second, time.Hour} {
			taken := lock.Created.Add(skew)
			pod := podJSON("tf-0", taken.Add(c.created).Format(time.TimeOnly), `"nodeName":"n"`, c.status)
			leases := []string{taken.Format(time.TimeOnly)}
			if !c.needsLease {
				leases = append(leases, "")
			}
			for _, lease := range leases {
				cluster := servePod(t, pod, lease)
				for trust, want := range map[bool]statelock.Verdict{false: c.wary, true: c.trusting} {
					cluster.opts.TrustDeletion = trust
					verdict, err := cluster.Liveness(t.Context(), lock)
					require.NoError(t, err)
					require.Equal(t, want, verdict, "%s: skew %v, Lease %q, TrustDeletion %v", name, skew, lease, trust)
				}
			}
		}
	}
}

func TestLeaseThatCannotBeRead(t *testing.T) {
	for _, c := range []struct {
		code    int
		started string
		want    statelock.Verdict
	}{{403, "13:00:00", statelock.Gone}, {500, "13:00:00", statelock.Unknown}, {500, "11:00:00", statelock.Alive}} {
		verdict, err := serve(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/leases") {
				w.WriteHeader(c.code)
			} else {
				reply(200, podJSON("tf-0", "11:00:00", "", containers(running(c.started))))(w, r)
			}
		}).Liveness(t.Context(), lock)
		require.Equal(t, c.want, verdict, c)
		require.Equal(t, c.want == statelock.Unknown, err != nil, err)
	}
}

func TestOwnPodIsLeftToTheJournal(t *testing.T) {
	own, err := os.Hostname()
	require.NoError(t, err)
	verdict, _, err := servePod(t, podJSON(own, "11:00:00", "", ""), "").judge(t.Context(), own, lock)
	require.NoError(t, err)
	require.Equal(t, statelock.Unknown, verdict)
}

func TestHostThatIsNoRunnersPodIsNotLookedUp(t *testing.T) {
	cluster := serve(t, Options{}, func(_ http.ResponseWriter, r *http.Request) { t.Error("requested", r.URL) })
	cluster.opts.Pods = "tf-*"
	locks := []statelock.Info{{Who: lock.Who}}
	for _, who := range []string{"", "tf-0", "jo@laptop", "jo@tf-0.corp", "a@tf-/../x", "a@tf-0?x", "a@tf-" + strings.Repeat("x", 60)} {
		locks = append(locks, statelock.Info{Who: who, Created: lock.Created})
	}
	for _, lock := range locks {
		verdict, err := cluster.Liveness(t.Context(), lock)
		require.NoError(t, err)
		require.Equal(t, statelock.Unknown, verdict)
	}
	require.ErrorContains(t, cluster.Unlock(t.Context(), statelock.Info{}), "no ID")
}

func TestUnlockReadsEveryPageAndChecksThePatch(t *testing.T) {
	for patched, applied := range map[string]bool{`{"metadata":{"uid":"u"}}`: true, heldLease: false} {
		err := serve(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodPatch:
				reply(200, patched)(w, r)
			case r.URL.Query().Get("continue") == "":
				reply(200, `{"metadata":{"continue":"next"},"items":[{"spec":{"holderIdentity":"other"}}]}`)(w, r)
			default:
				reply(200, `{"items":[`+heldLease+`]}`)(w, r)
			}
		}).Unlock(context.Background(), lock)
		require.Equal(t, applied, err == nil, err)
	}
}

func TestNewNamesTheBadOption(t *testing.T) {
	for field, spoil := range map[string]func(*Options){
		"Server":       func(o *Options) { o.Server = "localhost:6443" },
		"Namespace":    func(o *Options) { o.Namespace = "" },
		"PodNamespace": func(o *Options) { o.PodNamespace = "a/b" },
		"Lease":        func(o *Options) { o.Lease = "../x" },
		"pattern Pods": func(o *Options) { o.Pods = "[" },
		"needs Pods":   func(o *Options) { o.TrustDeletion = true },
		"ClockSkew":    func(o *Options) { o.ClockSkew = -1 },
	} {
		opts := Options{Server: "https://127.0.0.1", Namespace: "ns"}
		spoil(&opts)
		_, err := New(http.DefaultClient, opts)
		require.ErrorContains(t, err, field)
	}
	_, err := New(nil, Options{})
	require.ErrorContains(t, err, "client is nil")
}
