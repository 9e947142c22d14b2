package tfstop

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
)

func TestOptionsDefaultFieldByField(t *testing.T) {
	want := execx.TerraformOptions()
	want.Timeout = time.Hour
	require.Equal(t, want, WithDefaults(execx.Options{Timeout: time.Hour}))

	own := execx.Options{Grace: execx.NoEscalation, Signal: os.Kill, Target: execx.Tree}
	require.Equal(t, own, WithDefaults(own))
}
