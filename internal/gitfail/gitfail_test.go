package gitfail

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMergeOfUnrelatedHistoriesIsNamed(t *testing.T) {
	assert.Contains(t, Explain("fatal: refusing to merge unrelated histories\n").Text, "no history in common")
}

func TestRefsInGitsReports(t *testing.T) {
	assert.Equal(t, []string{"v1", "latest"}, NewTags("From h\n * [new tag]         v1         -> v1\n t [tag update]      latest     -> latest\n"+
		" * [new ref]         1a -> refs/procsafe/target\nremote:  * [new tag] theirs\n"))
	assert.Equal(t, []string{"refs/remotes/origin/a", "refs/tags/b"},
		WouldPrune("Pruning origin\nURL: h\n * [would prune] origin/a\n * [would prune] refs/tags/b\n"))
}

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
			"fatal: unable to access 'http://h/': Failed to connect to h port 80: Connection refused",
			"fatal: Could not read from remote repository.", "error: RPC failed", "fatal: remote error: bad object HEAD",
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
			"fatal: index-pack failed", "remote: fatal: bad object HEAD", "",
		},
	} {
		for _, output := range outputs {
			assert.Equal(t, remedy, Explain(output).Remedy, output)
		}
	}
}

func TestATransferIsRetriedUnlessItsCauseIsPermanent(t *testing.T) {
	for _, output := range []string{
		"fatal: unable to access 'https://h/r.git/': Failed to connect to h port 443 after 134448 ms: Connection timed out",
		"client_loop: send disconnect: Broken pipe", "Connection closed by 192.0.2.7 port 22",
		"fatal: unable to access 'https://h/': gnutls_handshake() failed: The TLS connection was non-properly terminated.",
		"remote: fatal: write error: No space left on device", "fatal: words that no git has printed yet", "",
	} {
		cause := ExplainTransfer(output)
		assert.True(t, cause.Transient() && !cause.Permanent(), "%s: %v", output, cause)
	}
	for _, output := range []string{
		"git@h: Permission denied (publickey).\nfatal: Could not read from remote repository.",
		"fatal: remote error: access denied or repository not exported: /r",
		"error: unknown option `bogus'\nusage: git fetch [<options>]",
		" ! [rejected]        main       -> main  (non-fast-forward)",
		"/usr/bin/git exited with 1: error: pathspec 'v9' did not match any file(s) known to git",
		"/usr/bin/git exited with 128: Cloning into 'm'... remote: Not Found fatal: repository 'https://h/r/' not found",
	} {
		cause := ExplainTransfer(output)
		assert.True(t, cause.Permanent() && !cause.Transient(), "%s: %v", output, cause)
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
