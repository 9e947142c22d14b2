package tooltext

import (
	"regexp"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

var (
	// The tools print these only once they have the state lock. A wrapper may add a prefix.
	// The last is the prompt for a variable.
	progressLine = regexp.MustCompile(`[\w\]]: (Refreshing state|Reading|Opening|Preparing import|Creating|Modifying|Destroying)\.\.\.|` +
		`[\w\]]: Importing |^(Plan: \d|No changes\. |Changes to Outputs:|(Apply|Destroy) complete!|Releasing state lock|var\.[\w-]+$)`)
	progressEvent = regexp.MustCompile(
		`"type":"(refresh_start|apply_start|ephemeral_op_start|planned_change|change_summary|state_lock_release)"`)
)

// A ProgressScanner tells from one stream of output that a run has got past the state lock.
type ProgressScanner struct {
	// Diagnostics and prompts quote text that others have chosen, such as a lock's description.
	quoting bool
}

// Line reports whether the line shows that.
func (s *ProgressScanner) Line(line string) bool {
	if strings.HasPrefix(line, "{") {
		return progressEvent.MatchString(line) // inside a string, the quotes would be escaped
	}
	line = tf.StripColor(line)
	s.quoting = s.quoting || ShowsError(line)
	isQuoted := s.quoting || strings.HasPrefix(line, " ") || strings.Contains(line, tf.Gutter)
	return !isQuoted && progressLine.MatchString(line)
}
