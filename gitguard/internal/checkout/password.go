package checkout

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/bounded"
)

const (
	passwordFile = "procsafe.credentials"

	// passwordHelper is a git credential helper. It finds the file by itself, so
	// that the checkout can be moved and no path needs quoting.
	passwordHelper = `!f() { test "$1" != get || cat "$(git rev-parse --git-common-dir)/` + passwordFile + `"; }; f`
)

// splitPassword returns an http or https URL without its user and password.
// Where there is no password, it returns the URL as it is, and nil.
func splitPassword(address string) (public string, secret *url.URL) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return address, nil
	}
	if _, has := parsed.User.Password(); !has {
		return address, nil
	}
	// By text, so that the rest keeps its spelling.
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndex(authority, "@")+1:], parsed
}

// storePassword moves the password of a URL to a file that only the owner can
// read, and has git ask there for that host. It returns the URL without it.
func storePassword(ctx context.Context, t Tree, config settings, address string) (string, error) {
	public, secret := splitPassword(address)
	file, key := filepath.Join(t.Common, passwordFile), ""
	if secret != nil {
		key = "credential." + secret.Scheme + "://" + secret.Host + ".helper"
	}
	// First, so that the last host is never given the password of the next.
	for other, helpers := range config {
		if other != key && helpers[len(helpers)-1] == passwordHelper {
			if err := config.set(ctx, t, other); err != nil {
				return "", err
			}
		}
	}
	if secret == nil {
		if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
			return public, err
		}
		return public, nil
	}
	password, _ := secret.User.Password()
	if strings.ContainsFunc(secret.User.Username()+password, unicode.IsControl) {
		return "", refusal("the URL's user or password has a control character")
	}
	content := "username=" + secret.User.Username() + "\npassword=" + password + "\n"
	if stored, _ := bounded.ReadFile(file, recordLimit); string(stored) != content { // unreadable: it is written again
		if err := atomicfile.Write(file, []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	// The empty value keeps the user's helpers from answering first, or storing it.
	return public, config.set(ctx, t, key, "", passwordHelper)
}
