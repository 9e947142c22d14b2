package cachedir

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// feed feeds output a byte at a time, as a pipe may.
func feed(t *transcript, to io.Writer, json, counts bool, output string) {
	a := t.begin(json, []string{"test/alpha"})
	t.sendTo(to)
	for _, char := range []byte(output) {
		_, _ = a.passTo(to).Write([]byte{char})
	}
	t.end(a, counts)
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
			feed(new(transcript), &shown, form == json, true, other+printed+"  Enter a value: ")
			require.Equal(t, other+want+"  Enter a value: ", shown.String())
		}
	}
}

func TestProgressPassesAtOnceAndOneEndingCounts(t *testing.T) {
	record := func(level, message string) string {
		return `{"type":"log","@level":"` + level + `","@message":"` + message + "\"}\n"
	}
	first, second := record("info", "first"), record("info", "second")
	var stdout transcript
	var shown strings.Builder
	feed(&stdout, &shown, true, true, first+record("error", "early"))
	require.Equal(t, first, shown.String())
	feed(&stdout, &shown, true, true, first+second+second+record("error", "outage"))
	feed(&stdout, &shown, true, false, first+record("error", "not stored"))
	require.NoError(t, stdout.finish(t.Context()))
	require.Equal(t, first+second+second+record("error", "outage"), shown.String())
}

// OpenTofu gives most of its progress no type.
func TestRecordsWithNoTypeAreToldApart(t *testing.T) {
	const first, second, third = `{"@message":"first"}` + "\n", `{"@message":"second"}` + "\n", `{"@message":"third"}` + "\n"
	var stdout transcript
	var shown strings.Builder
	feed(&stdout, &shown, true, true, first+second)
	feed(&stdout, &shown, true, true, second+third)
	require.Equal(t, first+second+third, shown.String())
}
