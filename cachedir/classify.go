package cachedir

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/internal/gitfail"
)

// statusPattern matches an HTTP status as the tools, go-getter and git word it.
// A bare number could be a port or a line. OpenTofu gives up on such a status
// without naming it, and names every other cause after a colon.
const statusPattern = `(?:429 Too Many Requests|500 Internal Server Error|502 Bad Gateway|503 Service (?:Temporarily )?Unavailable|504 Gateway Time-?out)` +
	`|(?:response code|returned error|status(?: ?code)?|HTTP(?:/[\d.]+)?|returned from \S+ |request to \S+ )[:=]? ?(?:429|50[0234])\b` +
	`|giving up after \d+ attempt\(s\)(?:[^:]|$)`

// The tools' headlines for a failed transfer, whatever its cause.
const (
	providerTransfer = `Failed to query available provider packages|Failed to install provider|Failed to resolve provider packages|Error while installing`
	moduleTransfer   = `Failed to download module|Error accessing remote module registry|Failed to retrieve available versions`
)

// gitWords finds what git has printed in the tool's error about a module.
const gitWords = `git(?:\.exe)? exited with -?\d+: (.*)`

// sourceLocation marks an error about the configuration, which it quotes.
const sourceLocation = ` on \S+ line \d+[,:]`

// unreachable matches a server that gave no answer, or one that says it cannot.
const unreachable = statusPattern + `|(?:try again later|discovery document|response code|request to \S+|returned from \S+): 5\d\d\b` +
	`|connection refused|actively refused|no such host|(?:network|host) is unreachable|no route to host|server misbehaving` +
	`|failure in name resolution|: EOF\b|broken pipe|connection timed out|: (?:Bad Gateway|Service Unavailable|Gateway Time-?out)`

func isOutage(diagnostic string) bool {
	found := firstMatch(passingCauses, diagnostic)
	return found.name != "" && found != causeBusy || matches(unreachable, diagnostic)
}

type rule struct {
	cause
	pattern string
}

// lastingCauses come first: one of them dooms a retry, whatever else went wrong.
var lastingCauses = []rule{
	{cause{"a package does not match its checksums", permanent}, `checksums previously recorded|archive has incorrect checksum`},
	{cause{"no provider release fits", permanent},
		`no available releases match|does not have a provider named|is not available for|does not have a package available|does not match configured version constraint` +
			`|is no longer available|no available provider releases`},
	{cause{"authentication failed", permanent},
		`requires authentication credentials|rejected the given authentication credentials|Authentication failed|could not read Username`},
	{cause{"a server's identity was not verified", permanent}, `x509:|Host key verification failed|certificate verification failed`},
	{cause{"the tool's version is not supported", permanent}, `Unsupported (?:Terraform|OpenTofu) Core version`},
	{cause{"the backend configuration changed", permanent}, `Backend configuration changed`},
	{cause{"a module was not found", permanent}, `Module not found|(?:bad response code|returned error): 404`},
	{cause{"it was interrupted", permanent}, `canceled by an interrupt signal|confirmation: interrupted`},
	{cause{"an input is missing", permanent}, `asking for (?:input|\w+ (?:\w+ )?(?:action|confirmation))|Failed to request input|Failed to select workspace|input is disabled`},
	{causeFullDisk, `no space left on device|disk quota exceeded`},
	{cause{"the state is locked", permanent}, `Error acquiring the state lock`},

	{causeDamaged, `does not match any of the checksums recorded|has a copy of .* that doesn't match any of the checksums` +
		`|because it is a symlink|there is no package for .* cached in`},
}

// lastingTransferCauses would mislead outside the error of a transfer.
var lastingTransferCauses = []rule{
	{cause{"a server refused the request", permanent},
		`\b(?:400 Bad Request|401 Unauthorized|403 Forbidden|404 Not Found|405 Method Not Allowed|407 Proxy|410 Gone|501 Not Implemented)` +
			`|(?:response code|status(?: ?code)?|returned from \S+ |request to \S+ )[:=]? ?(?:40[013-7]|410|501)\b|: (?:Forbidden|Proxy Authentication Required)\b` +
			`|AccessDenied|NoSuchKey|NoSuchBucket|NoCredentialProviders|no valid credential`},
	{cause{"a package's signature or checksum list was not accepted", permanent}, `error checking signature|signature from unknown issuer|not signed with a valid|checksum list has|checksums did not match|openpgp:`},
	{cause{"the source does not have it", permanent},
		`does not offer a \w+ (?:provider )?registry|does not provide a \S+ service|not found in any of the search locations|provider \S+ (?:was )?not found|is not compatible with` +
			`|subdir .* not found|no such file or directory|download not supported for scheme|must be available and on the PATH|invalid source|relative paths require`},
	{cause{"a directory is not writable", permanent}, `: permission denied|read-only file system`},
}

// passingCauses give a failed transfer a better name, and tell one in a backend.
var passingCauses = []rule{
	{cause{"a server is unavailable", transient}, statusPattern},
	{cause{"a request timed out", transient}, `Client\.Timeout exceeded|context deadline exceeded|TLS handshake timeout|i/o timeout`},
	{cause{"a connection was lost", transient},
		`connection reset by peer|(?:": |unexpected |early )EOF\b|kex_exchange_identification|incorrect response size|stream error: |http2: `},
	{causeBusy, `text file busy|unable to acquire file lock`},
}

// classify judges the flattened text of the tool's errors. The ways in which a
// transfer can break have no end, so one is retried unless its cause is known to last.
func classify(text string, err error) cause {
	if errors.Is(err, syscall.ENOSPC) {
		return causeFullDisk
	}
	if found := firstMatch(lastingCauses, text); found.name != "" {
		return found
	}
	var passing cause
	for diagnostic := range strings.Lines(text) {
		var found cause
		if words := regexp.MustCompile(gitWords).FindStringSubmatch(diagnostic); words != nil {
			// A new clone has no damage to mend and no lock to remove.
			said := gitfail.ExplainTransfer(words[1])
			if found = (cause{said.Text, transient}); said.Permanent() {
				found.verdict = permanent
			}
		} else if matches(providerTransfer+"|"+moduleTransfer, diagnostic) {
			found = cmp.Or(firstMatch(lastingTransferCauses, diagnostic), firstMatch(passingCauses, diagnostic),
				cause{"a download failed", transient})
		} else if !matches(sourceLocation, diagnostic) {
			found = firstMatch(passingCauses, diagnostic)
		}
		if found.name != "" && found.verdict == permanent {
			return found
		}
		passing = cmp.Or(passing, found)
	}
	return passing
}

func firstMatch(rules []rule, text string) cause {
	for _, rule := range rules {
		if matches(rule.pattern, text) {
			return rule.cause
		}
	}
	return cause{}
}

// matches compiles each time, since failures are rare.
func matches(pattern, text string) bool {
	return regexp.MustCompile("(?i)" + pattern).MatchString(text)
}
