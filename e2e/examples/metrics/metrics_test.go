package metrics

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/statelock"
)

func TestCounters(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	m := New(registry)

	m.Run(execx.Result{ExitCode: -1, TimedOut: true, Killed: true})
	m.Run(execx.Result{Canceled: true})
	m.Clean(gitguard.Report{Removed: make([]gitguard.Lock, 2), Kept: []gitguard.Lock{{Verdict: gitguard.Live}}})
	m.Init(cachedir.Report{Attempts: 3, Reused: []string{"a"}, Waited: 1500 * time.Millisecond})
	m.Init(cachedir.Report{})
	m.Guard(statelock.Report{Unlocked: true})
	m.Guard(statelock.Report{Result: execx.Result{ExitCode: 1}, Decision: statelock.Decision{Reason: "alive"}})

	families, err := registry.Gather()
	require.NoError(t, err)
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			got[name] = metric.GetCounter().GetValue()
		}
	}
	require.Equal(t, map[string]float64{
		"procsafe_runs_total timed_out": 1, "procsafe_runs_total canceled": 1,
		"procsafe_runs_total ok": 1, "procsafe_runs_total failed": 1, "procsafe_kills_total": 1,
		"procsafe_git_locks_total removed": 2, "procsafe_git_locks_total kept_live": 1,
		"procsafe_providers_total reused": 1, "procsafe_providers_total downloaded": 0,
		"procsafe_init_retries_total": 2, "procsafe_init_wait_seconds_total": 1.5,
		"procsafe_state_locks_total released": 1, "procsafe_state_locks_total kept": 1,
	}, got)
}
