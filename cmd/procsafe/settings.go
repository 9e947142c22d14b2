package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock"
)

const (
	dirVariable         = "PROCSAFE_DIR"
	forceUnlockVariable = "PROCSAFE_FORCE_UNLOCK"
	allowRacyVariable   = "PROCSAFE_ALLOW_RACY"
	maxSizeVariable     = "PROCSAFE_MAX_SIZE"
	skipInitVariable    = "PROCSAFE_SKIP_INIT"
	offVariable         = "PROCSAFE_OFF"
	storeVariable       = "PROCSAFE_STORE"
	silenceVariable     = "PROCSAFE_SILENCE"
	podsVariable        = "PROCSAFE_PODS"
	stateVariable       = "PROCSAFE_STATE"
	toolVariable        = "PROCSAFE_TOOL"
)

// setting drops the space and the CR that an environment file can leave.
func setting(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

// isOff takes any spelling of yes: it is typed during an incident.
func isOff() bool {
	return !slices.Contains([]string{"", "0", "false", "no"}, strings.ToLower(setting(offVariable)))
}

// runnerDir returns the directory of the journal and the cache.
func runnerDir() (string, error) {
	dir := setting(dirVariable)
	// As from a YAML file. Taken literally, each checkout would get a directory of its own.
	if strings.HasPrefix(dir, "~") || strings.HasPrefix(dir, "$") || strings.Contains(dir, "${") {
		return "", fmt.Errorf("%s is %.60q, which no shell has expanded: set it to an absolute path", dirVariable, dir)
	}
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: set %s to a directory that outlives this process", err, dirVariable)
		}
		dir = filepath.Join(base, "procsafe")
	}
	return filepath.Abs(dir)
}

// policyFromEnvironment says which locks the stand-in may release.
func policyFromEnvironment() (policy statelock.Policy, err error) {
	mode, id, named := strings.Cut(setting(forceUnlockVariable), ":")
	policy.LockIdentifier = strings.TrimSpace(id)
	if policy.ForceUnlock.Set(mode) != nil || policy.Validate() != nil || named && policy.ForceUnlock != statelock.Yes {
		return policy, fmt.Errorf(`%s is %.60q: set it to "no", "auto", or "yes:" and a lock's ID`,
			forceUnlockVariable, setting(forceUnlockVariable))
	}
	policy.AllowRacy, err = isSet(allowRacyVariable)
	return policy, err
}

// isSet reads a variable that is 1, 0 or empty.
func isSet(variable string) (bool, error) {
	if setting(variable) == "" {
		return false, nil
	}
	set, err := strconv.ParseBool(setting(variable))
	if err != nil {
		return false, errors.New(variable + " is neither 1 nor 0: set it to one of them")
	}
	return set, nil
}

// silence returns how long a plan may renew nothing in the store, or 0 for the library's default.
func silence() (time.Duration, error) {
	text := setting(silenceVariable)
	if text == "" {
		return 0, nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%s is %.60q: set it to a positive duration such as 90s or 2m", silenceVariable, text)
	}
	return duration, nil
}

// maxSize returns the size to prune the cache to, or 0 for no limit.
func maxSize() (int64, error) {
	text := setting(maxSizeVariable)
	if text == "" {
		return 0, nil
	}
	limit, err := parseLimit(text)
	if err != nil {
		return 0, fmt.Errorf("%s is %.60q: %w", maxSizeVariable, text, err)
	}
	return limit, nil
}
