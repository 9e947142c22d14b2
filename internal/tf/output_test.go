package tf

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInterruptListener(t *testing.T) {
	for output, want := range map[string]int{
		"a: Creating...\n\nInterrupt received.\r\nPlease wait\n":                                1,
		`{"@level":"info","@message":"\nInterrupt received.\nPlease wait for OpenTofu"}` + "\n": 1,
		"a (local-exec): Interrupt received.\n":                                                 0,
		`{"@level":"info","@message":"a: (local-exec): Interrupt received."}` + "\n":            0,
	} {
		for split := range len(output) {
			heard := 0
			listener := InterruptListener{Heard: func() { heard++ }}
			_, _ = listener.Write([]byte(output[:split]))
			_, _ = listener.Write([]byte(output[split:]))
			assert.Equal(t, want, heard, "%q at %d", output, split)
		}
	}
}
