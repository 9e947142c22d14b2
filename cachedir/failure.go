package cachedir

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
)

// An Error is an init that the tool failed, or that was stopped.
type Error struct {
	// Output is the head and the tail of what the last attempt printed. For
	// [Cache.InitFunc] it is taken from the error that run returned.
	Output string

	// Err is the error of [execx.Run], or of run.
	Err error

	cause    cause
	undone   bool // the tool succeeded, and the cache could not keep the result
	attempts int
	detail   string // about Err, if that holds no output
	text     string // the tool's errors, one to a line
}

// Error names the kind of failure and the attempts. It holds no output,
// argument or variable of the tool.
func (e *Error) Error() string {
	text := "cachedir: init failed"
	switch {
	case e.attempts == 1:
		text += " after 1 attempt"
	case e.attempts > 1:
		text += fmt.Sprintf(" after %d attempts", e.attempts)
	}
	for _, part := range []string{e.cause.name, e.detail} {
		if part != "" {
			text += ": " + part
		}
	}
	return text
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Transient reports whether the built-in rules would retry this failure. A
// Retry.If that adds rules of its own can fall back on it.
func (e *Error) Transient() bool { return e.cause.verdict != permanent }

func newFailure(ctx context.Context, err error, output, text string) *Error {
	failed := &Error{Output: output, Err: err, cause: classify(text, err), text: text}
	if ctx.Err() != nil {
		failed.stoppedBy(ctx.Err())
	}
	return failed
}

// undoneBy is the failure of an init that the tool thought a success.
func undoneBy(why cause) *Error { return &Error{Err: errors.New(why.name), cause: why, undone: true} }

func (e *Error) stoppedBy(err error) {
	e.cause = causeCanceled
	if errors.Is(err, context.DeadlineExceeded) {
		e.cause = causeTimeout
	}
}

func (e *Error) stopped() bool { return e.cause == causeCanceled || e.cause == causeTimeout }

// describe returns what can be said of an error whose text may hold output.
func describe(err error) string {
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		return exit.Error()
	}
	return ""
}

type verdict int

const (
	permanent  verdict = iota
	transient          // back off, and try again
	repairable         // the same, but one time only
)

type cause struct {
	name    string
	verdict verdict
}

var (
	causeDamaged  = cause{"a cached provider is damaged or missing", repairable}
	causeReplaced = cause{"the cache directory was emptied or replaced", repairable}
	causeNewTool  = cause{"the remembered hashes are another tool's", repairable}
	causeFullDisk = cause{"the disk is full", permanent}
	causeTimeout  = cause{"timed out", permanent}
	causeCanceled = cause{"canceled", permanent}
)

// statusPattern matches an HTTP status as the tools, go-getter and git word it.
// A bare number could be a port or a line. OpenTofu gives up on such a status
// without naming it, and names every other cause after a colon.
const statusPattern = `(?:429 Too Many Requests|500 Internal Server Error|502 Bad Gateway|503 Service (?:Temporarily )?Unavailable|504 Gateway Time-?out)` +
	`|(?:response code|returned error|status(?: ?code)?|HTTP(?:/[\d.]+)?|returned from \S+|request to \S+)[:=]? ?(?:429|50[0234])\b` +
	`|giving up after \d+ attempt\(s\)(?:[^:]|$)`

// rules are tried in order: one permanent cause dooms a retry, whatever else
// went wrong.
var rules = []struct {
	cause
	pattern string
}{
	{cause{"a package does not match its checksums", permanent}, `checksums previously recorded|archive has incorrect checksum`},
	{cause{"no provider release fits", permanent},
		`no available releases match|does not have a provider named|is not available for|does not have a package available|does not match configured version constraint`},
	{cause{"authentication failed", permanent},
		`requires authentication credentials|rejected the given authentication credentials|Authentication failed|could not read Username`},
	{cause{"a server's identity was not verified", permanent}, `x509:|Host key verification failed|certificate verification failed`},
	{cause{"the tool's version is not supported", permanent}, `Unsupported (?:Terraform|OpenTofu) Core version`},
	{cause{"the backend configuration changed", permanent}, `Backend configuration changed`},
	{cause{"a module was not found", permanent}, `Module not found|(?:bad response code|returned error): 404`},
	{causeFullDisk, `no space left on device|disk quota exceeded`},
	{cause{"the state is locked", permanent}, `Error acquiring the state lock`},

	{causeDamaged, `does not match any of the checksums recorded|has a copy of .* that doesn't match any of the checksums` +
		`|because it is a symlink|there is no package for .* cached in`},

	{cause{"a server is unavailable", transient}, statusPattern},
	{cause{"a request timed out", transient}, `Client\.Timeout exceeded|context deadline exceeded|TLS handshake timeout|i/o timeout`},
	{cause{"a connection was lost", transient},
		`connection reset by peer|(?:: |unexpected |early )EOF\b|kex_exchange_identification|Empty reply from server` +
			`|unexpected disconnect while reading|curl (?:18|56|92)\b|incorrect response size`},
	{cause{"a file is busy", transient}, `text file busy|unable to acquire file lock`},
}

// classify judges the flattened text of the tool's errors. Failures are rare
// enough for the patterns to be compiled each time.
func classify(text string, err error) cause {
	if errors.Is(err, syscall.ENOSPC) {
		return causeFullDisk
	}
	for _, rule := range rules {
		if regexp.MustCompile("(?i)" + rule.pattern).MatchString(text) {
			return rule.cause
		}
	}
	return cause{}
}

// mentions reports whether the text of an error is about the provider.
func mentions(text, name string) bool {
	return strings.Contains(strings.ReplaceAll(text, `\`, "/"), name)
}
