package statelock

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

func scanApply(output string) (events []tooltext.Event) {
	scanner := tooltext.NewApplyScanner(tf.Invocation{Args: []string{"-auto-approve"}})
	for line := range strings.SplitSeq(output, "\n") {
		if event, found := scanner.Line(line); found {
			events = append(events, event)
		}
	}
	return events
}

func TestLacks(t *testing.T) {
	const (
		replace = "  # t.a must be replaced\n"
		destroy = "t.a: Destroying... [id=old]\nt.a: Destruction complete after 0s\n"
		start   = "t.a: Creating...\n"
		create  = start + "t.a: Creation complete after 0s [id=new]\n"
		noID    = start + "t.a: Creation complete after 0s\n"
	)
	for name, c := range map[string]struct {
		output, stateHas string
		unsaved          bool
		want             *Resource
	}{
		"created":                  {create, "", true, &Resource{ID: "new"}},
		"and saved":                {create, "new", false, nil},
		"and made again by others": {create, "theirs", false, &Resource{ID: "new", Occupied: true}},
		"replaced":                 {destroy + create, "old", false, &Resource{ID: "new", Occupied: true, Replaces: true, OldGone: true}},
		"the old one last":         {create + destroy, "old", true, &Resource{ID: "new", Occupied: true, Replaces: true, OldGone: true}},
		"the old one not yet":      {create, "old", true, &Resource{ID: "new", Occupied: true, Replaces: true}},
		"no ID":                    {noID, "", false, &Resource{}},
		"no ID, saved":             {noID, "hidden", false, nil},
		"in flight":                {start, "", true, &Resource{Fate: Creating}},
		"destroyed":                {destroy, "old", true, &Resource{ID: "old", Fate: Destroyed, Occupied: true, Replaces: true, OldGone: true}},
		"no event":                 {replace, "old", true, &Resource{Fate: Unreported, Occupied: true, Replaces: true}},
		"an end with no start":     {"t.a: Creation complete after 0s [id=new]", "", true, nil},
	} {
		resources := ""
		if c.stateHas != "" {
			resources = `{"mode":"managed","type":"t","name":"a","instances":[{"attributes":{"id":"` + c.stateHas + `"}}]}`
		}
		state, err := statefile.Parse([]byte(`{"version":4,"resources":[` + resources + `]}`))
		require.NoError(t, err)
		var want []Resource
		if c.want != nil {
			if c.want.Address = "t.a"; c.want.Occupied {
				c.want.OldAddress, c.want.OldIDs = "t.a", []string{c.stateHas}
			}
			want = []Resource{*c.want}
		}
		require.Equal(t, want, lacking(scanApply(c.output), state, c.unsaved), name)
	}
}

// The tool has saved the state once, before the replacement.
func TestTheOldObjectIsKnownWhereverItIs(t *testing.T) {
	state, err := statefile.Parse([]byte(`{"version":4,"resources":[{"mode":"managed","type":"t","name":"old","instances":[
		{"attributes":{"x":1}},{"deposed":"1","attributes":{"x":0}}]}]}`))
	require.NoError(t, err)
	events := scanApply("  # t.a must be replaced\n  # (moved from t.old)\nt.a: Destroying...\nt.a: Destruction complete\nt.a: Creating...\nt.a: Creation complete after 0s")
	events[0].Was = state.Objects()[0].Fingerprint()
	require.Equal(t, []Resource{{Address: "t.a", Occupied: true, Replaces: true, OldAddress: "t.old"}}, lacking(events, state, false))
}
