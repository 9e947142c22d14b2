package tooltext

import "strings"

// Everything that this package knows about the tools' prose. A phrase that
// loggers start in lower case is given without its first letter.
var (
	// All but the first are printed without the usual title, by a backend that
	// locks in order to create a missing state.
	lockFailures = phrases{
		"rror acquiring the state lock",
		"HTTP remote state already locked",
		"already locked by another terraform client",
		"already locked by another tofu client",
		"ailed to lock s3 state",
		"ailed to lock azure state",
		"ailed to lock oci state",
		"ailed to lock OSS state",
		"ailed to lock cos state",
	}
	// A write on condition that there is no lock has been refused.
	refusedWrites = phrases{
		"ConditionalCheckFailed", "PreconditionFailed", "Precondition Failed", "conditionNotMet", "Error 412",
		"ConditionCheckFail", "IfNoneMatchFailed",
	}
	// After one of those, the lock's description was no longer there to be read.
	missingLocks = phrases{"NoSuchKey", "object doesn't exist", "unexpected end of JSON input", "no lock info found", "ObjectNotFound"}
	// Other signs of a holder, in an error that has no Lock Info.
	heldLocks = phrases{
		"already locked", "already a lease", "LeaseAlreadyPresent", "has been modified", "already exists", ".tflock exists",
		"Cannot lock workspace", "resource temporarily unavailable", "has locked a portion", "ConditionalRequestConflict",
	}
	// Titles below which a backend's own lock error can follow.
	backendErrors = phrases{"rror loading state", "rror locking", "ailed to load state", "ailed to get existing workspaces"}
	// Errors whose detail is the output of some other program.
	quotingErrors = phrases{"provisioner error", "rror running command", "External Program Execution Failed"}
	// Every line of a provisioner's output starts with one of these.
	provisioners = phrases{"(local-exec)", "(remote-exec)"}
	// After these come values, which can be any text.
	valueHeadings = phrases{"will perform the following actions", "Outputs:"}
	// The advice that follows the Lock Info.
	trailers = phrases{"Terraform acquires a", "OpenTofu acquires a"}

	applySigns      = phrases{": Creating...", ": Modifying...", ": Destroying...", "Apply complete!", "Destroy complete!"}
	releaseFailures = phrases{"rror releasing the state lock"}
	saveFailures    = phrases{"Error: Failed to persist state to backend"}
	// Failures that can leave a lock behind without saying so.
	lockDoubts = phrases{"rror loading state", "rror unlocking", "/leases"}
	// Ends after which the state may lack what was done.
	abruptEnds = phrases{"Two interrupts received", "panic: ", "fatal error: ", "Failed to save state"}

	// An init asks this only if the old backend has a state with something in it.
	copyOffers = phrases{"Do you want to copy existing state"}

	// Backends whose Lock Info must not be acted on, for when the directory
	// does not name the backend.
	backendSigns = map[string]phrases{
		"local": {"message: resource temporarily unavailable", "another process has locked a portion"},
		"pg":    {"Workspace is already locked", "Cannot lock workspace"},
	}
)

const (
	blockTitle = "Lock Info:"
	httpLocked = "HTTP remote state already locked"
)

// labels are the fields of a Lock Info block, in order and padded as printed.
var labels = [...]string{
	"ID:        ", "Path:      ", "Operation: ", "Who:       ", "Version:   ", "Created:   ", "Info:      ",
}

// isAboutState reports whether an error's detail is the backend's own words.
func isAboutState(title string) bool {
	return lockFailures.in(title) || backendErrors.in(title) || saveFailures.in(title)
}

type phrases []string

// index returns where the earliest phrase starts, or -1.
func (p phrases) index(text string) int {
	earliest := -1
	for _, phrase := range p {
		if at := strings.Index(text, phrase); at >= 0 && (earliest < 0 || at < earliest) {
			earliest = at
		}
	}
	return earliest
}

func (p phrases) in(text string) bool { return p.index(text) >= 0 }

// before returns text up to the earliest phrase, or all of it.
func (p phrases) before(text string) string {
	if at := p.index(text); at >= 0 {
		return text[:at]
	}
	return text
}

// FoundNothing reports whether "state rm" has read the state, and so had the lock,
// and failed because there was nothing to remove.
func FoundNothing(output string) bool {
	return phrases{"No state file was found", "No matching objects found"}.in(output)
}

// ShowsError reports whether the line may have the title of an error.
func ShowsError(line string) bool { return strings.Contains(line, "Error: ") }
