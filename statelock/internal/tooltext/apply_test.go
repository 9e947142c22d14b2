package tooltext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func scan(isJSON bool, output string) (events []Event) {
	scanner := ApplyScanner{isJSON: isJSON}
	for line := range strings.SplitSeq(output, "\n") {
		if event, found := scanner.Line(line); found {
			events = append(events, event)
		}
	}
	return events
}

func TestPlainOutput(t *testing.T) {
	const odd = `module.m["x: Creating..."].t.é[0]`
	for line, want := range map[string]Event{
		"\x1b[1m  # t.a\x1b[0m must be \x1b[31mreplaced":         {Address: "t.a", Action: Replace, Stage: Planned, ID: ""},
		"  # t.a is tainted, so it must be replaced":             {Address: "t.a", Action: Replace, Stage: Planned, ID: ""},
		"  # " + odd + " will be created":                        {Address: odd, Action: Create, Stage: Planned, ID: ""},
		odd + ": Creation complete after 1m2s [id=a] [b]":        {Address: odd, Action: Create, Stage: Finished, ID: "a] [b"},
		"t.a: Creation complete after 0s":                        {Address: "t.a", Action: Create, Stage: Finished, ID: ""},
		"t.a: Creation complete after 0s [id=first line":         {Address: "t.a", Action: Create, Stage: Finished, ID: ""},
		"t.a: Modifying... [name=an attribute]":                  {Address: "t.a", Action: Update, Stage: Started, ID: ""},
		"t.a (deposed object 50000d73): Destroying... [id=gone]": {Address: "t.a", Action: Delete, Stage: Started, ID: "gone"},
	} {
		require.Equal(t, []Event{want}, scan(false, line), line)
	}
}

func TestTextIsNoEvent(t *testing.T) {
	const event = `{"type":"apply_start","hook":{"resource":{"addr":"t.a"},"action":"create","id_key":"name","id_value":"x"}}`
	require.Equal(t, []Event{{Address: "t.a", Action: Create, Stage: Started, ID: ""}}, scan(true, event))
	for _, output := range []string{
		event,
		"t.b (local-exec): t.a: Creating...",
		"t.b (local-exec): Creation complete after 0s [id=x]",
		"        # t.a will be created",
		"        t.a: Creating...",
		"data.t.a: Creating...",
		"t.a: Still creating... [10s elapsed]",
		"Apply complete! Resources: 0 added.\no = <<EOT\nt.a: Creating...",
		"\nError: local-exec provisioner error\n\nOutput:\nt.a: Creating...",
	} {
		require.Empty(t, scan(false, output), output)
	}
	require.Empty(t, scan(true, "t.a: Creating...\n"+strings.Replace(event, "t.a", `t.a }\nimport {`, 1)))
}

func TestAWarningBeforeThePromptNeitherForgesNorMutes(t *testing.T) {
	scanner := ApplyScanner{asks: true}
	var events []Event
	for _, line := range []string{"t.forged: Creating...", "", "Error: a check's text", "  Only 'yes' will be accepted to approve.", "t.a: Creating..."} {
		if event, found := scanner.Line(line); found {
			events = append(events, event)
		}
	}
	require.Equal(t, []Event{{Address: "t.a", Action: Create, Stage: Started}}, events)
}
