package execx

import (
	"os/exec"
	"reflect"
)

// hasContext reports whether cmd comes from exec.CommandContext. Start refuses a
// Cancel on any other Cmd, and no method tells them apart, so this looks at a
// private field. TestHasContext fails if a release of Go renames it.
func hasContext(cmd *exec.Cmd) bool {
	if field := reflect.ValueOf(cmd).Elem().FieldByName("ctx"); field.Kind() == reflect.Interface {
		return !field.IsNil()
	}
	return cmd.Cancel != nil // right unless the caller has changed Cancel
}
