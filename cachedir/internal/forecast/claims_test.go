package forecast

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhichClaimsAnIdleInitKeeps(t *testing.T) {
	onQ := Activity{Installing: []string{"q"}, Downloading: true}
	for name, test := range map[string]struct {
		seen          Activity
		idle          time.Duration
		claimed, kept []string
	}{
		"another download makes progress": {onQ, 0, []string{"p", "q"}, []string{"p", "q"}},
		"one download has stalled":        {onQ, time.Minute, []string{"p", "q"}, []string{"q"}},
		"it may be a module's provider":   {onQ, time.Minute, []string{"p", ""}, []string{""}},
		"its only download has stalled":   {Activity{Downloading: true}, time.Minute, []string{"p"}, []string{"p"}},
		"an unknown one of two has":       {Activity{Downloading: true}, time.Minute, []string{"p", "q"}, nil},
		"its backend is slow":             {Activity{}, 5 * time.Second, []string{"p"}, []string{"p"}},
		"its backend is silent":           {Activity{}, time.Minute, []string{"p"}, nil},
		"the same with two providers":     {Activity{}, time.Minute, []string{"p", "q"}, nil},
	} {
		var downloads []Download
		for _, provider := range test.claimed {
			downloads = append(downloads, Download{provider: provider})
		}
		var kept []string
		for _, download := range worthWaitingFor(downloads, test.seen, test.idle) {
			kept = append(kept, download.provider)
		}
		require.Equal(t, test.kept, kept, name)
	}
}
