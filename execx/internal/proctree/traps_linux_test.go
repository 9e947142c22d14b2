package proctree

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHasTrap(t *testing.T) {
	for script, want := range map[string]bool{
		"trap cleanup INT": true,
		"set -e; trap -- 'kill $!' TERM SIGINT; wait":    true,
		"trap 'kill -INT $pid\n  wait $pid' int\r\n":     true,
		`trap "echo \"it's over\"" 1 2 15`:               true,
		`trap '' "INT"`:                                  true,
		"trap 'kill -INT $pid' EXIT\ntimeout -s INT 1 x": false,
		"trap - INT":           false,
		"  # trap cleanup INT": false,
		"bootstrap env INT":    false,
		"trap x 12 SIGTERM":    false,
	} {
		assert.Equal(t, want, hasTrap(script, syscall.SIGINT), script)
	}
}
