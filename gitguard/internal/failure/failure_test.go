package failure

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRemedies(t *testing.T) {
	for remedy, outputs := range map[Remedy][]string{
		Retry: {
			"fatal: unable to access 'http://h/': The requested URL returned error: 502",
			"error: RPC failed; HTTP 429 curl 22 The requested URL returned error: 429",
			"fatal: unable to access 'http://h/': Empty reply from server",
			"error: RPC failed; curl 92 HTTP/2 stream 5 was not closed cleanly\nfatal: index-pack failed",
			"error: RPC failed; curl 56 GnuTLS recv error (-110): The TLS connection was non-properly terminated.",
			"fetch-pack: unexpected disconnect while reading sideband packet\nerror: unable to read sha1 file",
			"kex_exchange_identification: Connection closed by remote host\nfatal: Could not read from remote repository.",
			"error: cannot lock ref 'refs/remotes/origin/a': is at 1a but expected 2b",
			"fatal: shallow file has changed since we read it",
			"fatal: unable to access 'https://h/': Could not resolve host: h",
		},
		Unlock: {
			"fatal: Unable to create '/r/.git/index.lock': File exists.",
			"error: could not lock config file .git/config: File exists",
			"error: unable to create file /r/.git/packed-refs.new: File exists",
			"fatal: cannot lock references",
		},
		Prune: {"error: cannot lock ref 'refs/remotes/origin/a/b': 'refs/remotes/origin/a' exists; cannot create 'refs/remotes/origin/a/b'"},
		Mend:  {"fatal: bad object worktrees/w/HEAD", "fatal: .git/index: index file smaller than expected"},
		None: {
			"fatal: Authentication failed for 'https://h/'",
			"error: RPC failed; HTTP 403 curl 22 The requested URL returned error: 403\nfatal: early EOF",
			"fatal: could not read Username for 'https://h': terminal prompts disabled",
			"fatal: repository 'https://h/' not found",
			"fatal: couldn't find remote ref early EOF",
			"fatal: remote error: upload-pack: not our ref 1a",
			"Host key verification failed.\nfatal: Could not read from remote repository.",
			"fatal: unable to access 'https://h/': server certificate verification failed. CAfile: none",
			"fatal: detected dubious ownership in repository at '/r'",
			"fatal: write error: No space left on device\nfatal: early EOF",
			"error: could not lock config file .git/config: Permission denied",
			"fatal: unable to access 'http://h/': Failed to connect to h port 80: Connection refused",
			"fatal: Could not read from remote repository.", "error: RPC failed", "fatal: index-pack failed",
			"remote: fatal: bad object HEAD", "fatal: remote error: bad object HEAD", "",
		},
	} {
		for _, output := range outputs {
			assert.Equal(t, remedy, Explain(output).Remedy, output)
		}
	}
}

func TestOnlyGitsOwnLineSaysThatAChildWasKilled(t *testing.T) {
	assert.True(t, ChildWasKilled("x\nerror: index-pack died of signal 9\n"))
	assert.False(t, ChildWasKilled("remote: error: pack-objects died of signal 9\n"))
}

func TestRedact(t *testing.T) {
	for _, c := range []struct{ text, url, want string }{
		{"'https://token@h/r' and 'ssh://u:p@h/'", "", "'https://***@h/r' and 'ssh://***@h/'"},
		{"access 'https://h/r?token=abc': 403", "", "access 'https://h/r?***': 403"},
		{"remote: pa+ss is wrong", "https://u:pa%2Bss@h/", "remote: *** is wrong"},
		{"Could not resolve host: tail@h", "https://u:head@tail@h/", "Could not resolve host: ***@h"},
		{"remote: no token t0ken", "https://t0ken:x-oauth-basic@h/", "remote: no token ***"},
		{"git failed", "ssh://git@h/", "git failed"},
	} {
		assert.Equal(t, c.want, Redact(c.text, c.url))
	}
}
