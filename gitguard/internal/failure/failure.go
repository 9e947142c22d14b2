// Package failure tells from git's error output why it failed. The text is
// never trusted further than that: a remote can print anything.
package failure

import (
	"regexp"
	"strings"
	"sync"
)

// A Remedy is what may help against a failure.
type Remedy int

// The remedies. None is for a failure that will come again.
const (
	None     Remedy = iota
	Retry           // wait, and try again
	Unlock          // clean, and try again
	Prune           // drop refs that the remote no longer has, and try again
	Mend            // look for a damaged index, ref or object
	FetchAll        // the remote does not serve this commit by its name
	Rehash          // the remote uses another hash function
)

// A Cause is one row of the table. Its Text is safe to show to anyone.
type Cause struct {
	Text   string
	Remedy Remedy
}

// Causes that callers tell apart, or that they find without git's output.
var (
	UnknownRevision = Cause{"the remote has no such revision", None}
	LocalChanges    = Cause{"local edits or untracked files are in the way: move them, or set Source.Force", None}
	NoRepository    = Cause{"the directory holds no git repository", None}
	NoGit           = Cause{"git is not installed or cannot be run: put it on PATH, or set Options.Git", None}
	Unwritable      = Cause{"the directory is not writable", None}
	DiskFull        = Cause{"the disk is full", None}
	Corrupt         = Cause{"the repository has a missing or damaged object or ref", Mend}
)

// rules is ordered: permanent causes come first, because git often adds
// "early EOF" and the like to them, and the network comes before damage, so
// that no repair follows from it.
var rules = []struct {
	cause   Cause
	pattern string
}{
	{Cause{"the remote refused the credentials, or needs some", None},
		`Authentication failed|returned error: 40[137]|HTTP 40[137] |could not read (Username|Password)|Permission denied \(|Permission denied, please try`},
	{Cause{"the remote's host key is unknown or has changed", None}, `Host key verification failed`},
	{Cause{"the remote's TLS certificate is not trusted", None},
		`certificate verification failed|SSL certificate (problem|OpenSSL verify)|certificate subject name|server verification failed`},
	{Cause{"there is no repository at the URL", None},
		`(?i)repository ('.*' )?(not found|does not exist)|does not appear to be a git repository|returned error: 404|is this a git repository\?`},
	{Cause{"the URL is not valid, or its protocol is not allowed", None},
		`strange (pathname|hostname|port)|Unable to find remote helper|'remote-\S+' is not a git command|transport '.*' not allowed|protocol '.*' is not supported|URL rejected|bad/illegal format|no path specified|url contains a newline`},
	{UnknownRevision, `couldn't find remote ref|not our ref|invalid refspec|Remote branch .* not found`},
	{Cause{"the remote does not serve a commit by its name", FetchAll}, `does not allow request for unadvertised object`},
	{Cause{"the repository belongs to another user: see git's safe.directory", None}, `dubious ownership`},
	{DiskFull, `No space left on device|Disk quota exceeded|Out of diskspace`},
	{Unwritable,
		`(?i)Read-only file system|insufficient permission|(unable to|cannot|could not|failed to) (create|open|unlink|write|lock|mkdir|remove)[^\n]*Permission denied`},
	{LocalChanges, `would be (overwritten|removed) by|would lose untracked files|resolve your current index first|already exists and is not an empty directory`},
	{Cause{"the remote uses another hash function than the repository", Rehash}, `mismatched algorithms|does not support algorithm`},

	{Cause{"a lock file is in the way", Unlock},
		`\.lock'?: File exists|could not lock config file|packed-refs\.new'?: File exists|cannot lock references|data is locked|gc is already running|Another git process seems`},
	{Cause{"a ref's name conflicts with one that the remote no longer has", Prune},
		`exists; cannot create|refname conflict|try running\s+'git remote prune`},

	{Cause{"the remote is busy or failing (HTTP 429 or 5xx)", Retry}, `returned error: (429|5\d\d)`},
	{Cause{"the remote's host name could not be resolved", Retry}, `Could not resolve host`},
	{Cause{"the connection to the remote broke", Retry},
		`Empty reply from server|curl (18|56|92) |early EOF|unexpected disconnect while reading sideband packet|GnuTLS recv error \(-110\)|kex_exchange_identification` +
			// Curl's errors 18 and 56, which git prints without their numbers for its first request.
			`|transfer closed with|end of response with \d+ bytes missing|Recv failure`},
	{Cause{"another git changed the repository meanwhile", Retry},
		`is at \S+ but expected|incorrect old value provided|shallow file has changed since we read it`},
	{Cause{"the remote cannot be reached", None},
		`Failed to connect|Couldn't connect|Could not connect|Connection (refused|timed out)|unable to (access '|connect to|look up)|No route to host|Network is unreachable|Operation too slow`},

	{Cause{"the remote reported an error", None}, `fatal: remote error: |Could not read from remote repository|RPC failed`},

	{Cause{"the index is damaged", Mend}, `(?m)^(error|fatal): .*(index file (corrupt|smaller than expected)|bad index file|unknown index entry format)`},
	{Corrupt,
		`(?m)^(error|fatal): .*(bad object|bad tree object|is corrupt|object file .* is empty|unable to read (tree|sha1 file|[0-9a-f]{40})|invalid object|missing (blob|tree|commit) object` +
			`|did not send all necessary objects|unresolved deltas|reference broken|Could not (read|parse object) '?[0-9a-f]{40}|reference is not a tree|unable to (unpack|parse commit)|inflate: )`},
	{NoRepository, `not a git repository`},
}

// Explain returns the cause that git's error output shows, or the zero Cause.
func Explain(stderr string) Cause {
	if stderr == "" {
		return Cause{}
	}
	own := ownWords(stderr)
	for i, pattern := range patterns() {
		cause, text := rules[i].cause, own
		if cause.Remedy == None || cause.Remedy == Retry { // which change nothing
			text = stderr
		}
		if pattern.MatchString(text) {
			return cause
		}
	}
	return Cause{}
}

// ownWords drops the lines that git passes on from the remote.
func ownWords(stderr string) string {
	var own strings.Builder
	for line := range strings.Lines(stderr) {
		if !strings.HasPrefix(line, "remote: ") && !strings.HasPrefix(line, "fatal: remote error: ") {
			own.WriteString(line)
		}
	}
	return own.String()
}

// patterns compiles on first use, so that importing the package costs nothing.
var patterns = sync.OnceValue(func() []*regexp.Regexp {
	compiled := make([]*regexp.Regexp, len(rules))
	for i, rule := range rules {
		compiled[i] = regexp.MustCompile(rule.pattern)
	}
	return compiled
})

// ChildWasKilled reports whether git says that a signal ended a git that it
// had started. A line that the remote sent does not count.
func ChildWasKilled(stderr string) bool {
	for line := range strings.Lines(stderr) {
		if strings.HasPrefix(line, "error: ") && strings.Contains(line, " died of signal ") {
			return true
		}
	}
	return false
}

// TransferBroke reports whether git gave up while it was storing objects. It
// then leaves the part that it has.
func TransferBroke(stderr string) bool {
	return strings.Contains(stderr, "index-pack") || strings.Contains(stderr, "unpack-objects")
}
