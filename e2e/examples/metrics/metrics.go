// Package metrics turns procsafe's results and reports into Prometheus
// counters. Copy it into a runner: the library itself has no telemetry.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/statelock"
)

// Metrics counts what the library did. Reports are valid after an error too,
// so pass every one.
type Metrics struct {
	runs, gitLocks, providers, stateLocks *prometheus.CounterVec
	kills, initRetries, initWait          prometheus.Counter
}

// New registers the counters.
func New(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Namespace: "procsafe", Name: name, Help: help})
	}
	byOutcome := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: "procsafe", Name: name, Help: help}, []string{"outcome"})
	}
	return &Metrics{
		runs:        byOutcome("runs_total", "Commands, by how they ended."),
		kills:       counter("kills_total", "Commands that needed SIGKILL."),
		gitLocks:    byOutcome("git_locks_total", "Git lock files that a clean-up found."),
		providers:   byOutcome("providers_total", "Providers that inits installed."),
		initRetries: counter("init_retries_total", "Inits that were run again."),
		initWait:    counter("init_wait_seconds_total", "Time that inits waited for each other."),
		stateLocks:  byOutcome("state_locks_total", "State locks that were in a run's way."),
	}
}

// Run counts a result of execx.Run or of gitguard's Run.
func (m *Metrics) Run(result execx.Result) {
	outcome := "failed"
	switch {
	case result.TimedOut:
		outcome = "timed_out"
	case result.Canceled:
		outcome = "canceled"
	case result.ExitCode == 0:
		outcome = "ok"
	}
	m.runs.WithLabelValues(outcome).Inc()
	if result.Killed {
		m.kills.Inc()
	}
}

// Clean counts a report of gitguard's Clean. Alert on kept_unknown: such a
// lock blocks git until it is old enough to go.
func (m *Metrics) Clean(report gitguard.Report) {
	m.gitLocks.WithLabelValues("removed").Add(float64(len(report.Removed)))
	for _, lock := range report.Kept {
		m.gitLocks.WithLabelValues("kept_" + lock.Verdict.String()).Inc()
	}
}

// Init counts a report of cachedir's Init or InitFunc.
func (m *Metrics) Init(report cachedir.Report) {
	m.providers.WithLabelValues("reused").Add(float64(len(report.Reused)))
	m.providers.WithLabelValues("downloaded").Add(float64(len(report.Downloaded)))
	m.initRetries.Add(float64(max(report.Attempts-1, 0)))
	m.initWait.Add(report.Waited.Seconds())
}

// Guard counts a report of statelock's Run or RunFunc. Alert on
// released_incomplete: resources may exist that the state does not know.
func (m *Metrics) Guard(report statelock.Report) {
	m.Run(report.Result)
	switch {
	case report.Unlocked && report.StateMayBeIncomplete:
		m.stateLocks.WithLabelValues("released_incomplete").Inc()
	case report.Unlocked:
		m.stateLocks.WithLabelValues("released").Inc()
	case report.Decision.Reason != "":
		m.stateLocks.WithLabelValues("kept").Inc()
	}
}
