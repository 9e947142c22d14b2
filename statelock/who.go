package statelock

import (
	"os"
	"os/user"
	"strconv"
	"strings"
)

// who returns what the tool may put in a lock's Who. The uid's name counts; if
// it has none, the tool uses USER or nothing, depending on how it was built.
func (l *launch) who() []string {
	host := hostname()
	if name, ok := userName(uidOf(l.attr)); ok {
		return []string{name + "@" + host}
	}
	return []string{l.inv.Getenv("USER") + "@" + host, "@" + host}
}

// self names this process in the audit log.
func self() string {
	name, ok := userName(os.Getuid())
	if !ok {
		name = strconv.Itoa(os.Getuid())
	}
	return name + "@" + hostname()
}

func userName(uid int) (string, bool) {
	lookup := func() (*user.User, error) { return user.LookupId(strconv.Itoa(uid)) }
	if uid < 0 { // Windows
		lookup = user.Current
	}
	found, err := lookup()
	if err != nil {
		return "", false
	}
	return found.Username, true
}

func hostname() string {
	host, _ := os.Hostname() // the tool ignores the error too
	return host
}

// mayBeLocal reports whether a lock's holder may have run on this host.
func mayBeLocal(lock Info, host string) bool {
	return lock.Who == "" || strings.HasSuffix(lock.Who, "@"+host)
}
