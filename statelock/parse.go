package statelock

import (
	"time"

	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// Info describes a state lock as the tool's "Lock Info" block does. Any field
// can be empty. Created is when the holder first asked for the lock, on its own
// clock.
type Info struct {
	ID, Path, Operation, Who, Version, Info string
	Created                                 time.Time
}

// Parse reports whether output is that of a run which failed to acquire the
// state lock, and returns what it says about the lock. It reads plain, coloured
// and -json output, also when gRPC or a logger has flattened, escaped or
// prefixed it. A lock error that the run merely repeats, from a provisioner, a
// provider or a value in a plan, does not count, nor does a failure to release.
// Of several lock errors it returns the first that has a Lock Info block.
//
// On the http backend, Terraform up to 1.14 prints the caller's own Lock Info;
// Parse then returns the holder's ID and nothing else. On pg, remote and cloud
// the block is also the caller's own, which is one reason why [Policy.Decide]
// never releases there.
//
// Parse takes time in proportion to the length of output.
func Parse(output string) (Info, bool) {
	found := tooltext.Scan(output)
	return Info(found.Lock), found.LockFailed
}
