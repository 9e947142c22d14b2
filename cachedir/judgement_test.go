package cachedir

import (
	"testing"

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
			"Failed to install provider: stream error: stream ID 1; INTERNAL_ERROR", "Failed to query available provider packages: dial tcp: connection refused",
			"Failed to resolve provider packages: 503 Service Unavailable returned from http://127.0.0.1:38403/v1/providers",
			"Failed to install provider: in words that nobody has seen", "Failed to download module: /usr/bin/git exited with 128: client_loop: send disconnect: Broken pipe",
			"Failed to download module: git exited with 128: fatal: unable to access 'https://git.example.invalid/vpc.git/': Could not resolve host: git.example.invalid",
		},
		repairable: {
			"the provider cache at /c has a copy of a/b/c 1.0.0 that doesn't match any of the checksums recorded in the dependency lock file",
			"cannot install package into target directory /c because it is a symlink",
		},
		permanent: {
			"", "on main.tf line 503: Unsupported argument", "dial tcp 127.0.0.1:503: connection refused", "description = <<EOF",
			`Error asking for input to configure backend "http": address: EOF`, "Error asking for state migration action: EOF",
			`Unsupported argument on main.tf line 2, in locals: 2: text = "503 Service Unavailable"`,
			"Failed to query available provider packages: the previously-selected version 1.0.0 is no longer available",
			"giving up after 3 attempt(s): dial tcp: connection refused", "404 Not Found", "501 Not Implemented",
			"Failed to install provider: 403 Forbidden", "Failed to download module: git exited with 128: git@host: Permission denied (publickey).",
			"Failed to download module: git exited with 1: error: pathspec 'v9' did not match any file(s) known to git",
			"Failed to install provider: EOF\nFailed to query available provider packages: bad response code: 403",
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

func TestOnlyAnOutageLeadsOffline(t *testing.T) {
	const query = "Failed to query available provider packages: "
	for text, want := range map[string]bool{
		query + "please try again later: 503 Service Unavailable":   true,
		query + "please try again later: 522":                       true,
		query + "dial tcp: lookup example.invalid: no such host":    true,
		query + "dial tcp 127.0.0.1:1: connect: connection refused": true,
		query + "in words that nobody has seen":                     false,
		query + "i/o timeout\n" + query + "an unknown answer":       false,
		"Failed to install provider: text file busy":                false,
		"Failed to download module: bad response code: 503":         false,
	} {
		require.Equal(t, want, newFailure(t.Context(), nil, "", text).isRegistryOutage(), text)
	}
	require.False(t, (&Error{cause: causeStalled, phase: fetchingModules}).isRegistryOutage())
}
