package checkout

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/internal/disk"
)

const (
	loginFile = "procsafe.credentials"

	// fileHelper is a git credential helper. It finds the file by itself, so
	// that the checkout can be moved and no path needs quoting.
	fileHelper = `!f() { test "$1" != get || cat "$(git rev-parse --git-common-dir)/` + loginFile + `"; }; f`
)

// A Login is what stood before the host in an http or https URL. The zero Login is none.
type Login struct {
	scheme, host, user, password string
	hasPassword                  bool
}

// These read a URL as git does. Package url refuses passwords that work, such as one with ^ or a lone %.
var (
	loginInURL = regexp.MustCompile(`^((?i:https?))://([^/?#]*)@([^/?#]*)`)
	escape     = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// SplitLogin returns the URL without it. A user alone counts too, since that is often a token.
func SplitLogin(address string) (public string, login Login, err error) {
	parts := loginInURL.FindStringSubmatch(address)
	if parts == nil {
		return address, Login{}, nil
	}
	unescape := func(text string) string {
		return escape.ReplaceAllStringFunc(text, func(code string) string {
			decoded, _ := url.PathUnescape(code) // it is a valid one
			return decoded
		})
	}
	user, password, hasPassword := strings.Cut(parts[2], ":")
	login = Login{strings.ToLower(parts[1]), parts[3], unescape(user), unescape(password), hasPassword}
	if strings.ContainsFunc(login.user+login.password, unicode.IsControl) {
		return "", Login{}, refusal("the URL's user or password has a control character")
	}
	return loginInURL.ReplaceAllString(address, "$1://$3"), login, nil
}

func (l Login) key(name string) string { return "credential." + l.scheme + "://" + l.host + "." + name }

// WithLogins gives each login to its own host, through the environment: that reaches submodules and Git LFS, and
// shows neither in ps nor in a file.
func WithLogins(call Call, logins ...Login) Call {
	call.Env, call.Config = slices.Clip(call.Env), slices.Clip(call.Config)
	for i, l := range logins {
		variable := fmt.Sprint("PROCSAFE_GIT_LOGIN_", i)
		switch {
		case l == Login{} || slices.ContainsFunc(logins[:i], func(first Login) bool { return first.key("") == l.key("") }):
		case l.hasPassword:
			// The empty helper keeps the user's from answering first, or storing it.
			call.Env = append(call.Env, variable+"=username="+l.user+"\npassword="+l.password)
			call.Config = append(call.Config, l.key("helper="), l.key(`helper=!f() { test "$1" != get || printf '%s\n' "$`+variable+`"; }; f`))
		default:
			// A name gets its password as usual. Where nobody has one, it is a token, which needs none.
			call.Config = append(call.Config, l.key("username="+l.user),
				l.key(`helper=!f() { test "$1" != get || test -n "$GIT_ASKPASS" || echo password=; }; f`))
		}
	}
	return call
}

// StoredLogin returns that of the last Sync, for the commands that follow it.
func StoredLogin(common string) (l Login) {
	content, _ := disk.ReadFile(filepath.Join(common, loginFile)) // without it, git says that it needs one
	fields := map[string]string{}
	for line := range strings.SplitSeq(string(content), "\n") {
		name, value, _ := strings.Cut(line, "=")
		fields[name] = value
	}
	if l.host, l.scheme, l.user = fields["host"], fields["protocol"], fields["username"]; l.host == "" {
		return Login{}
	}
	l.password, l.hasPassword = fields["password"]
	return l
}

// storeLogin puts it in a file that only the owner can read, where a plain git in the checkout finds it too.
func storeLogin(ctx context.Context, t Tree, config settings, l Login) error {
	// First, so that the last host is never given the password of the next.
	for key, helpers := range config {
		if key != l.key("helper") && helpers[len(helpers)-1] == fileHelper {
			if err := config.set(ctx, t, key); err != nil {
				return err
			}
		}
	}
	file := filepath.Join(t.Common, loginFile)
	if l == (Login{}) {
		return disk.Remove(file)
	}
	content, helpers := "protocol="+l.scheme+"\nhost="+l.host+"\nusername="+l.user+"\n", []string{fileHelper}
	if l.hasPassword {
		content, helpers = content+"password="+l.password+"\n", []string{"", fileHelper}
	}
	if StoredLogin(t.Common) != l {
		if err := disk.ReplaceSecret(file, []byte(content)); err != nil {
			return err
		}
	}
	return config.set(ctx, t, l.key("helper"), helpers...)
}
