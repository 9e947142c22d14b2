package tf

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryOutputFormGivesTheSameText(t *testing.T) {
	for sample, phrase := range map[string]string{
		"busy":     "terraform-provider-null_v3.3.0: text file busy",
		"mismatch": "not consistent with the packages selected in the dependency lock file: - localhost",
	} {
		texts := map[string]bool{}
		for _, form := range []string{"color", "nocolor", "json"} {
			data, err := os.ReadFile("testdata/tf1.15." + sample + "." + form + ".txt")
			require.NoError(t, err)
			for _, output := range []string{string(data), strings.ReplaceAll(string(data), "\n", "\r\n")} {
				found := Errors(output)
				require.Len(t, found, 1, form)
				require.Contains(t, found[0].Text(), phrase)
				require.Contains(t, Flatten(output), found[0].Text())
				texts[found[0].Text()] = true
			}
		}
		require.Len(t, texts, 1)
	}
}

func TestWarningsAndQuotedTitlesAreNotErrors(t *testing.T) {
	require.Equal(t, []Diagnostic{{"outer", "Error: inner"}},
		Errors("╷\n│ Warning: old\n│ Error: quoted\n╵\n╷\n│ Error: outer\n│ \n│ Error: inner\n╵\nprogress\n"))
	require.Equal(t, []Diagnostic{{"one", "a"}, {"two", "c"}},
		Errors("Error: one\n\na\nWarning: old\nb\nError: two\nc"))
}

func TestCollectorIsBounded(t *testing.T) {
	var collector Collector
	for range 2 * maxErrors {
		collector.ReadLine("Error: title")
		collector.ReadLine(strings.Repeat("x", 2*maxDetail))
	}
	found := collector.Errors()
	require.Len(t, found, maxErrors)
	require.Len(t, found[0].Detail, maxDetail-1)
}
