// Package metrics turns procsafe's steps into Prometheus metrics. Copy it into a runner, and call
// procsafe with trace.With(ctx, metrics.New(prometheus.DefaultRegisterer)).
package metrics

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/procsafe/procsafe/trace"
)

// Metrics is a trace.Tracer. Paths and states are left out of the labels, since they have no bound.
type Metrics struct {
	seconds *prometheus.HistogramVec
	counts  *prometheus.CounterVec
}

// New registers the metrics.
func New(registerer prometheus.Registerer) Metrics {
	factory := promauto.With(registerer)
	return Metrics{
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "procsafe_step_seconds", Help: "Steps, by how they ended.", Buckets: prometheus.ExponentialBuckets(0.01, 4, 10),
		}, []string{"step", "outcome"}),
		counts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "procsafe_events_total", Help: "Cache hits, attempts, repairs, kills and releases.",
		}, []string{"step", "event"}),
	}
}

// Start begins to time a step.
func (m Metrics) Start(ctx context.Context, name string, _ ...slog.Attr) (context.Context, trace.Span) {
	return ctx, step{m, name, time.Now()}
}

type step struct {
	Metrics
	name  string
	began time.Time
}

func (s step) End(err error, attrs ...slog.Attr) {
	outcome := "ok"
	if err != nil {
		outcome = "failed"
	}
	for _, attr := range attrs {
		switch value := attr.Value; {
		case attr.Key == "outcome":
			outcome = value.String()
		case value.Kind() == slog.KindBool && value.Bool():
			s.counts.WithLabelValues(s.name, attr.Key).Inc()
		case value.Kind() == slog.KindInt64 && attr.Key != "exit_code":
			s.counts.WithLabelValues(s.name, attr.Key).Add(float64(value.Int64()))
		}
	}
	s.seconds.WithLabelValues(s.name, outcome).Observe(time.Since(s.began).Seconds())
}
