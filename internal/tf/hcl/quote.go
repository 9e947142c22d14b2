package hcl

import (
	"fmt"
	"strings"
	"unicode"
)

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "${", "$${", "%{", "%%{")

// Quote returns text as a string with nothing interpolated, spelled as the tools spell a key in an address.
func Quote(text string) string {
	quoted := []byte{'"'}
	for _, r := range escapes.Replace(text) {
		switch {
		case unicode.IsPrint(r):
			quoted = append(quoted, string(r)...)
		case r <= 0xffff:
			quoted = fmt.Appendf(quoted, `\u%04x`, r)
		default:
			quoted = fmt.Appendf(quoted, `\U%08x`, r)
		}
	}
	return string(append(quoted, '"'))
}
