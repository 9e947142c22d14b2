// Package gitfail tells from git's error output why it failed. It is the only
// place that knows git's wording. The text is never trusted further than to
// choose what to try next: a remote can print anything.
//
// The ways in which a transfer can break have no end, and the permanent causes
// are few. So [ExplainTransfer] calls a failure passing unless it knows better.
package gitfail

import (
	"cmp"
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// A Remedy is what may help against a failure.
type Remedy int

// The remedies. None is for a failure that will come again.
const (
	None     Remedy = iota
	Retry           // wait, and try again
	Unlock          // remove stale locks, and try again
	Prune           // drop refs that the remote no longer has, and try again
	Mend            // look for damage in the git directory
	FetchAll        // the remote does not serve this commit by its name
	Rehash          // the remote uses another hash function
)

// A Cause says why git failed. The zero Cause means that nobody knows. It is
// an error too, so that code which finds a cause by itself can return it.
type Cause struct {
	Text   string // safe to show to anyone
	Remedy Remedy

	// External means that the remote, the network, this machine or another git
	// is surely at fault. Such a failure is no reason to repair a repository.
	External bool
}

// Error returns Text.
func (c Cause) Error() string { return c.Text }

// Transient reports whether the same command, run again, may well succeed.
func (c Cause) Transient() bool { return c.Remedy == Retry || c.Remedy == Unlock }

// Permanent reports whether a new clone would fail in the same way.
func (c Cause) Permanent() bool { return c.Text != "" && (c.Remedy == None || c.Remedy == FetchAll) }

// Explain returns the cause that git's error output shows, or the zero Cause.
// The output may have been joined into one line, as by Terraform.
func Explain(stderr string) Cause {
	if stderr == "" {
		return Cause{}
	}
	own := withoutRemoteLines(stderr)
	for i, pattern := range patterns() {
		text := own
		if table[i].speaker == anyone {
			text = stderr
		}
		if pattern.MatchString(text) {
			return table[i].cause
		}
	}
	return Cause{}
}

// ExplainTransfer is [Explain] for a fetch, a clone or the like, which is worth
// another try unless its cause is known. It never returns the zero Cause.
func ExplainTransfer(stderr string) Cause { return cmp.Or(Explain(stderr), TransferFailed) }

func withoutRemoteLines(stderr string) string {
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
	compiled := make([]*regexp.Regexp, len(table))
	for i, row := range table {
		compiled[i] = regexp.MustCompile(row.pattern)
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

// CheckoutBroke reports whether git failed while it wrote the work tree, as on a full disk or when a
// filter fails. Its exit code does not tell that from a refusal, and can be 0.
func CheckoutBroke(stderr string) bool {
	return stderr != "" && brokenCheckout().MatchString(withoutRemoteLines(stderr))
}

var brokenCheckout = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)unable to (write|create) (file|symlink)|unable to unlink|cannot create directory|smudge filter \S+ failed` +
		`|unable to write new[ _]index|unable to read sha1 file|from promisor remote|Unable to checkout '` +
		`|cannot lock ref|unable to update HEAD|update_ref failed`) // git moves HEAD after the files
})

// IndexWasLocked reports whether git gave up at index.lock, the first lock that
// a checkout or a reset takes. It has then changed nothing.
func IndexWasLocked(stderr string) bool { return strings.Contains(stderr, "index.lock': File exists") }

// WouldPrune returns the refs that git remote prune --dry-run has listed.
func WouldPrune(stdout string) (refs []string) {
	for line := range strings.SplitSeq(stdout, "\n") {
		if name, isListed := strings.CutPrefix(line, " * [would prune] "); isListed && strings.HasPrefix(name, "refs/") {
			refs = append(refs, name)
		} else if isListed {
			refs = append(refs, "refs/remotes/"+name)
		}
	}
	return refs
}

// NewTags returns the names of the tags that git fetch has said it made or moved.
func NewTags(stderr string) (names []string) {
	for _, match := range newTag().FindAllStringSubmatch(stderr, -1) {
		names = append(names, match[1])
	}
	return names
}

var newTag = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^ (?:\* \[new tag\]|t \[tag update\]) +(\S+)`) })

// Crashed reports whether git died of a bad memory access or an assertion, as
// it can when it maps a file that is cut short.
func Crashed(err error) bool {
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		return false
	}
	status, ok := exit.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && slices.Contains([]syscall.Signal{syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGABRT}, status.Signal())
}
