package statelock

import (
	"os"
	"os/user"
	"strconv"
	"strings"
)

// who returns what the tool may put in a lock's Who.
func (l *launch) who() []string {
	return possibleWho(lookupUser(uidOf(l.attr)), os.Getenv("USER"), l.inv.Getenv("USER"), hostname())
}

// possibleWho goes by the uid's account. If there is none, the tool uses its
// USER or nothing, depending on how it was built.
func possibleWho(account *user.User, ownUSER, toolUSER, host string) []string {
	nameless := []string{toolUSER + "@" + host, "@" + host}
	switch {
	case account == nil:
		return nameless
	// Without cgo, package user makes up such an account for a uid that has none.
	case account.Username == ownUSER && account.Name == "":
		return append([]string{account.Username + "@" + host}, nameless...)
	}
	return []string{account.Username + "@" + host}
}

// self names this process in the audit log.
func self() string {
	if account := lookupUser(os.Getuid()); account != nil {
		return account.Username + "@" + hostname()
	}
	return strconv.Itoa(os.Getuid()) + "@" + hostname()
}

// lookupUser returns nil if the uid has no account.
func lookupUser(uid int) (account *user.User) {
	if uid < 0 { // Windows
		account, _ = user.Current()
	} else {
		account, _ = user.LookupId(strconv.Itoa(uid))
	}
	return account
}

func hostname() string {
	host, _ := os.Hostname() // the tool ignores the error too
	return host
}

// mayBeLocal reports whether a lock's holder may have run on this host.
func mayBeLocal(lock Info, host string) bool {
	return lock.Who == "" || strings.HasSuffix(lock.Who, "@"+host)
}
