package metrics

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/trace"
)

func TestStepsAreCounted(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	ctx := trace.With(t.Context(), New(registry))

	process, err := execx.Start(ctx, exec.Command("sleep", "60"), execx.Options{})
	require.NoError(t, err)
	process.Kill()
	_, err = process.Wait()
	require.ErrorIs(t, err, context.Canceled)

	cache, err := cachedir.Open(t.TempDir(), cachedir.Options{})
	require.NoError(t, err)
	for range 3 {
		entry, err := cache.Ensure(ctx, "chart", func(_ context.Context, dir string) error { return os.WriteFile(dir+"/a", nil, 0o600) })
		require.NoError(t, err)
		require.NoError(t, entry.Release())
	}

	families, err := registry.Gather()
	require.NoError(t, err)
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			got[name] = metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
		}
	}
	require.Subset(t, got, map[string]float64{
		"procsafe_step_seconds canceled exec": 1, "procsafe_events_total killed exec": 1,
		"procsafe_step_seconds ok cache.ensure": 3, "procsafe_events_total hit cache.ensure": 2,
	})
}
