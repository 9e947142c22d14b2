package statelock

import (
	"os/user"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhoOfAUIDWithoutAnAccount(t *testing.T) {
	require.Equal(t, []string{"jo@h"}, possibleWho(&user.User{Username: "jo", Name: "Jo"}, "jo", "tool", "h"))
	require.Equal(t, []string{"jo@h"}, possibleWho(&user.User{Username: "jo"}, "other", "tool", "h"))
	require.Equal(t, []string{"tool@h", "@h"}, possibleWho(nil, "", "tool", "h"))
	require.Subset(t, possibleWho(&user.User{Username: "made-up"}, "made-up", "tool", "h"), []string{"tool@h", "@h"})
}
