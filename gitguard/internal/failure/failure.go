// Package failure forwards to gitfail.
package failure

import "github.com/procsafe/procsafe/internal/gitfail"

// See gitfail.
type (
	Cause  = gitfail.Cause
	Remedy = gitfail.Remedy
)

// See gitfail.
const (
	None, Retry, Unlock, Prune, Mend, FetchAll, Rehash = gitfail.None, gitfail.Retry, gitfail.Unlock, gitfail.Prune, gitfail.Mend, gitfail.FetchAll, gitfail.Rehash
)

// See gitfail.
var (
	UnknownRevision, LocalChanges, NoRepository, NoGit = gitfail.UnknownRevision, gitfail.LocalChanges, gitfail.NoRepository, gitfail.NoGit
	Unwritable, DiskFull, Corrupt, Redact              = gitfail.Unwritable, gitfail.DiskFull, gitfail.Corrupt, gitfail.Redact
)
