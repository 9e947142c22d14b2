package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock"
)

// call runs an operator's command, and returns its stdout and stderr.
func call(t *testing.T, line string, code int) (string, string) {
	t.Helper()
	var stdout, stderr strings.Builder
	require.Equal(t, code, operate(strings.Fields(line), &stdout, &stderr), "%s: %s", line, &stderr)
	return stdout.String(), stderr.String()
}

func TestHelpAndUsage(t *testing.T) {
	t.Setenv(dirVariable, t.TempDir())
	overview, _ := call(t, "-h", exitOK)
	for _, c := range commands() {
		require.Contains(t, overview, "procsafe "+c.name)
		help, _ := call(t, c.name+" -h", exitOK)
		require.Contains(t, help, "Example:\n  procsafe "+c.name)
		_, refusal := call(t, c.name+" -nonsense", exitUsage)
		require.True(t, strings.HasSuffix(refusal, " "+c.name+" -h\n"), refusal)
	}
	for _, line := range []string{
		"", "nonsense", "unlock", "git", "status extra", "prune -max-size lots", "prune -unused-for -1h",
		"resolve -push -set-aside", "resolve -serial 1",
	} {
		call(t, line, exitUsage)
	}
}

func TestJSONIsValidAlsoForARefusal(t *testing.T) {
	t.Setenv(dirVariable, t.TempDir())
	for line, code := range map[string]int{
		"status": exitOK, "audit": exitOK, "resolve": exitOK, "resolve -imports": exitOK, "prune": exitOK, "version": exitOK,
		"resolve unknown": exitRefused, "resolve unknown -dismiss": exitRefused,
	} {
		stdout, _ := call(t, line+" -json", code)
		require.True(t, json.Valid([]byte(stdout)), line)
	}
}

func TestARefusalHasNoAdviceForGoPrograms(t *testing.T) {
	guard, err := statelock.Open(t.TempDir(), statelock.Options{Unlock: func(context.Context, statelock.Info) error {
		return errors.New("the policy releases nothing")
	}})
	require.NoError(t, err)
	_, locked := guard.Unlock(t.Context(), "prod", statelock.Info{ID: "x"}, statelock.Workspace{Dir: t.TempDir()})
	require.ErrorContains(t, locked, "ForceUnlock")
	words := inOwnWords(errors.Join(withWays(errors.Join(locked, errors.New("a detail")), seeStatus())))
	require.Regexp(t, `(?s)^the state is locked.*automatic release is off.*\na detail$`, words)
	require.NotContains(t, words, "ForceUnlock")
}

func TestNoticesGoByLevelAndKeys(t *testing.T) {
	var shown strings.Builder
	handler := newNotices(screen{&shown})
	log := slog.New(handler)
	log.Info("waiting for nothing, and retrying")
	require.Nil(t, handler.timer)
	log.Info("again", "attempt", 2)
	log.Warn("careful", "path", "\x1b", "empty", "")
	require.Equal(t, "procsafe: again; attempt: 2\nprocsafe: careful; path: \\x1b\n", shown.String())

	handler = newNotices(screen{io.Discard})
	defer handler.endWait()
	slog.New(handler).Info("queued", "holder", "")
	require.NotNil(t, handler.timer)
}

func TestAShellReadsAWordAsItsText(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("it needs sh")
	}
	for _, text := range []string{"", "plain", "it's $(here)", "-\x1b[2J%s\u202e'", "two\nlines"} {
		word := shellWord(text)
		require.Equal(t, word, printable(word))
		read, err := exec.Command("sh", "-c", "printf %s "+word).Output()
		require.NoError(t, err)
		require.Equal(t, text, string(read))
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"0": 1, "500MB": 500e6, "1G": 1e9, " 1.5 gib": 3 << 29} {
		size, err := parseLimit(text)
		require.NoError(t, err)
		require.Equal(t, want, size, text)
	}
	for _, text := range []string{"", "-1", "1X", "99999999999T"} {
		_, err := parseLimit(text)
		require.Error(t, err, text)
	}
}

func TestPolicyFromTheEnvironment(t *testing.T) {
	t.Setenv(allowRacyVariable, "1\r")
	t.Setenv(forceUnlockVariable, "yes: a:b")
	policy, err := policyFromEnvironment()
	require.NoError(t, err)
	require.Equal(t, statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: "a:b", AllowRacy: true}, policy)
	for _, value := range []string{"yes", "auto:id", "always"} {
		t.Setenv(forceUnlockVariable, value)
		_, err = policyFromEnvironment()
		require.ErrorContains(t, err, forceUnlockVariable, value)
	}
}
