//go:build unix

package cachedir

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
)

func TestARepairObeysRetry(t *testing.T) {
	builtIn := func(err error) bool {
		var failure *Error
		return errors.As(err, &failure) && failure.Transient()
	}
	for _, test := range []struct {
		retry    execx.Retry
		attempts int
	}{
		{execx.Retry{Attempts: 1}, 1},
		{execx.Retry{Attempts: 5}, 2},
		{execx.Retry{If: builtIn}, 2},
		{execx.Retry{If: func(error) bool { return false }}, 1},
		{execx.Retry{If: func(error) bool { return true }}, 3},
	} {
		report, err := newCache(t, Options{Retry: test.retry}).Init(t.Context(),
			script(t, "echo 'Error: the cached package does not match any of the checksums recorded'; exit 1"))
		require.ErrorContains(t, err, "damaged")
		require.Equal(t, test.attempts, report.Attempts)
	}
}
