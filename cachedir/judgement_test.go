package cachedir

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestClassify(t *testing.T) {
	for want, texts := range map[verdict][]string{
		transient: {
			"net/http: request canceled (Client.Timeout exceeded while awaiting headers)", "context deadline exceeded",
			"net/http: TLS handshake timeout", "dial tcp: i/o timeout", "please try again later: 429 Too Many Requests",
			"bad response code: 502", "The requested URL returned error: 503", "504 Gateway Time-out", "500 Internal Server Error",
			"GET https://example.com/p.zip giving up after 3 attempt(s)", "read: connection reset by peer", `Get "https://example.com": EOF`,
			"unexpected EOF", "kex_exchange_identification: Connection closed by remote host", "text file busy", "unable to acquire file lock on",
		},
		repairable: {
			"the provider cache at /c has a copy of a/b/c 1.0.0 that doesn't match any of the checksums recorded in the dependency lock file",
			"cannot install package into target directory /c because it is a symlink",
		},
		permanent: {
			"", "on main.tf line 503: Unsupported argument", "dial tcp 127.0.0.1:503: connection refused", "description = <<EOF",
			"giving up after 3 attempt(s): dial tcp: connection refused", "404 Not Found", "501 Not Implemented",
		},
	} {
		for _, text := range texts {
			require.Equal(t, want, classify(text, nil).verdict, text)
		}
	}
	for _, text := range []string{
		"no available releases match", "does not have a provider named", "is not available for", "does not match configured version constraint",
		"requires authentication credentials", "rejected the given authentication credentials", "x509: unknown authority",
		"Host key verification failed", "doesn't match any of the checksums previously recorded", "archive has incorrect checksum",
		"Unsupported Terraform Core version", "Backend configuration changed", "Module not found", "bad response code: 404",
		"no space left on device", "Error acquiring the state lock",
	} {
		require.Equal(t, permanent, classify("503 Service Unavailable\n"+text, nil).verdict, text)
	}
}

func TestVouches(t *testing.T) {
	recorded := []string{"h1:ours", "zh:1", "zh:2"}
	require.True(t, vouches([]string{"h1:ours"}, recorded, "h1:ours"))
	require.True(t, vouches([]string{"h1:mac", "zh:1", "zh:2", "zh:3"}, recorded, "h1:ours"))
	require.False(t, vouches([]string{"h1:mac", "zh:2"}, recorded, "h1:ours"), "the missing one may be our zip's")
	require.False(t, vouches([]string{"zh:1"}, []string{"h1:ours"}, "h1:ours"), "a mirror gave no zh to compare")
}

func TestWhenClaimsAreGivenUp(t *testing.T) {
	onQ := map[string]bool{"q": true}
	cold, scout := want{name: "p"}, want{name: "p", scouting: true}
	for name, test := range map[string]struct {
		seen    sighting
		want    want
		givenUp bool
	}{
		"the stored release was chosen":    {sighting{linked: map[string]bool{"p": false}}, scout, true},
		"a scout that has just begun":      {sighting{running: time.Second}, scout, false},
		"a slow scout":                     {sighting{running: time.Minute}, scout, true},
		"a scout that found a release":     {sighting{running: time.Minute, installing: map[string]bool{"p": true}}, scout, false},
		"a scout busy with another":        {sighting{running: time.Minute, installing: onQ, downloading: true}, scout, true},
		"a silent scout that downloads":    {sighting{running: time.Minute, downloading: true}, scout, false},
		"another download makes progress":  {sighting{running: time.Hour, installing: onQ}, cold, false},
		"another download has stalled":     {sighting{idle: time.Minute, installing: onQ}, cold, true},
		"its own download has stalled":     {sighting{idle: time.Minute, installing: onQ}, want{name: "q"}, false},
		"it arrived before a silent stall": {sighting{idle: time.Minute, downloading: true, linked: map[string]bool{"p": true}}, cold, true},
	} {
		test.want.fetching = test.seen.mayBeFetching(test.want.name)
		require.Equal(t, test.givenUp, test.seen.confirms(test.want) || test.seen.outlasts(test.want), name)
	}
}
