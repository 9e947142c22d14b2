package tooltext

import "strings"

// A quoteTracker knows when the tool is repeating text that is not its own: the
// output of a provisioner or provider, or a value in a plan.
type quoteTracker struct {
	// quoting is set inside an error about something else. Without colour
	// nothing marks the end of that, but then a run that got as far as a
	// resource has no lock error of its own to report.
	quoting    bool
	quoteBoxed bool // the quoting ends with its box
	inError    bool // the last title was an error's, not a warning's
	values     bool // a plan or its outputs have begun
	heredoc    bool
}

// isValue reports whether a line is part of a value in a plan or an output.
func (q *quoteTracker) isValue(line string) bool {
	switch {
	case q.heredoc:
		q.heredoc = !strings.HasSuffix(line, "EOT") && !strings.Contains(line, "EOT ->") && !strings.HasSuffix(line, "EOT,")
		return true
	case !q.values:
		q.values = valueHeadings.in(lockFailures.before(line))
		return q.values && lockFailures.in(line) && isAssignment(lockFailures.before(line))
	case strings.HasSuffix(line, "<<-EOT") || strings.HasSuffix(line, "<<EOT"):
		q.heredoc = true
		return true
	}
	return lockFailures.in(line) && isAssignment(lockFailures.before(line))
}

// isAssignment reports whether text ends inside a value.
func isAssignment(text string) bool {
	if open := max(strings.LastIndex(text, "<<-EOT"), strings.LastIndex(text, "<<EOT")); open >= 0 {
		return strings.Count(text[open:], "EOT") == 1
	}
	for _, opener := range [...]string{`= "`, `+ "`, `- "`, `> "`} {
		if open := strings.LastIndex(text, opener); open >= 0 && !strings.Contains(text[open+len(opener):], `"`) {
			return true
		}
	}
	return false
}

// follow reads text, which is cut short if a lock failure follows on its line.
// It reports whether the text has the title of some other error.
func (q *quoteTracker) follow(text string, cut, boxed bool) (otherError bool) {
	if q.quoting {
		return strings.Contains(text, "Error: ")
	}
	lastError, lastWarning := strings.LastIndex(text, "Error: "), strings.LastIndex(text, "Warning: ")
	if cut && lastError >= 0 && len(text)-lastError <= len("Error: E") {
		return q.follow(text[:lastError], false, boxed) // the lock error's own title
	}
	if lastError != lastWarning {
		q.inError = lastError > lastWarning
		text = text[max(lastError, lastWarning):]
	}
	otherError = lastError >= 0 && !cut
	switch {
	case quotingErrors.in(text) && (q.inError || strings.Contains(text, "provisioner")):
	case q.inError && namesSource(text):
	case boxed && otherError && lastError == 0 && !isAboutState(text):
	default:
		return otherError
	}
	q.quoting, q.quoteBoxed = true, boxed
	return otherError
}

func (q *quoteTracker) closeBox() {
	q.quoting = q.quoting && !q.quoteBoxed
	q.inError = false
}

// namesSource finds the "on main.tf line 10" of an error in the configuration.
func namesSource(text string) bool {
	before, after, found := strings.Cut(text, " line ")
	return found && strings.Contains(" "+before, " on ") && after != "" && after[0] >= '1' && after[0] <= '9'
}
