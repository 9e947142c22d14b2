package transcript

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// attempt feeds output a byte at a time, as a pipe may.
func attempt(t *Transcript, to io.Writer, json, counts bool, output string) {
	a := t.Begin(json, []string{"test/alpha"})
	t.SendTo(to)
	for _, char := range []byte(output) {
		_, _ = a.To(to).Write([]byte{char})
	}
	t.End(a, counts)
}

func TestOnlyTheUntruePartOfTheWarningGoes(t *testing.T) {
	const (
		plain = "Warning: " + warningTitle + "\n\nfor:\nLIST\n(where linux_amd64" + warningLastLine + "\n"
		other = "╷\n│ Warning: Another\n│   - test/alpha\n╵\n"
		json  = `{"type":"diagnostic","diagnostic":{"summary":"` + warningTitle + `","detail":"for:\nLIST\nso"}}` + "\n"
	)
	boxed := "╷\n│ " + strings.ReplaceAll(strings.TrimSpace(plain), "\n", "\n│ ") + "\n╵\n"
	for form, newline := range map[string]string{plain: "\n", boxed: "\n│ ", json: `\n`} {
		listing := func(names ...string) string {
			return strings.Replace(form, "LIST", "  - "+strings.Join(names, newline+"  - "), 1)
		}
		for printed, want := range map[string]string{
			listing("test/alpha"):              "",
			listing("test/alpha", "test/beta"): listing("test/beta"),
			listing("test/alphabet"):           listing("test/alphabet"),
		} {
			var shown strings.Builder
			attempt(new(Transcript), &shown, form == json, true, other+printed+"  Enter a value: ")
			require.Equal(t, other+want+"  Enter a value: ", shown.String())
		}
	}
}

func TestProgressPassesAtOnceAndOneEndingCounts(t *testing.T) {
	record := func(level, message string) string {
		return `{"type":"log","@level":"` + level + `","@message":"` + message + "\"}\n"
	}
	first, second := record("info", "first"), record("info", "second")
	var transcript Transcript
	var shown strings.Builder
	attempt(&transcript, &shown, true, true, first+record("error", "early"))
	require.Equal(t, first, shown.String())
	attempt(&transcript, &shown, true, true, first+second+second+record("error", "outage"))
	attempt(&transcript, &shown, true, false, first+record("error", "not stored"))
	require.NoError(t, transcript.Finish(t.Context()))
	require.Equal(t, first+second+second+record("error", "outage"), shown.String())
}

// OpenTofu gives most of its progress no type.
func TestRecordsWithNoTypeAreToldApart(t *testing.T) {
	const first, second, third = `{"@message":"first"}` + "\n", `{"@message":"second"}` + "\n", `{"@message":"third"}` + "\n"
	var transcript Transcript
	var shown strings.Builder
	attempt(&transcript, &shown, true, true, first+second)
	attempt(&transcript, &shown, true, true, second+third)
	require.Equal(t, first+second+third, shown.String())
}
