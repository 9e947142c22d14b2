package gitfail

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
)

const mask = "***"

// shortestSecret keeps a user name such as "git" from being masked wherever
// it occurs. Inside a URL it is masked at any length.
const shortestSecret = 4

var (
	userInfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://(\S*)@`) })
	urlQuery = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^\s?']*\?)[^\s']+`) })
)

// Redact masks the credentials of every URL in text, and wherever else they
// occur, those of the URLs among args.
func Redact(text string, args ...string) string {
	for _, arg := range args {
		for _, secret := range secrets(arg) {
			if len(secret) >= shortestSecret {
				text = strings.ReplaceAll(text, secret, mask)
			}
		}
	}
	if !strings.Contains(text, "://") {
		return text
	}
	text = userInfo().ReplaceAllString(text, "://"+mask+"@")
	return urlQuery().ReplaceAllString(text, "${1}"+mask)
}

// secrets does not use url.Parse, which rejects the very URLs that git
// complains about.
func secrets(arg string) []string {
	_, rest, isURL := strings.Cut(arg, "://")
	at := strings.LastIndex(rest, "@")
	if !isURL || at < 0 {
		return nil
	}
	secret := rest[:at] // a token may stand alone, as the user
	found := []string{secret}
	if user, password, ok := strings.Cut(secret, ":"); ok {
		secret = password
		found = append(found, password, user) // or before a dummy password
	}
	if decoded, err := url.PathUnescape(secret); err == nil {
		found = append(found, decoded)
	}
	// Git cuts a URL at its first "@" or "/", and prints the remainder.
	return append(found, strings.FieldsFunc(secret, func(r rune) bool { return r == '@' || r == '/' })...)
}
