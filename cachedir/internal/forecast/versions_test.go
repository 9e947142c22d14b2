package forecast

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSelect(t *testing.T) {
	all := strings.Fields("1.2.0 1.10.0 junk 2.0.0 2.0.0-rc1 1.2.5")
	for constraints, want := range map[string]string{
		"":                       "2.0.0 2.0.0-rc1 1.10.0 1.2.5 1.2.0",
		"~> 1.2":                 "1.10.0 1.2.5 1.2.0",
		"~>1.2.1":                "1.2.5",
		"> 1.2, <= 1.10, != 1.3": "1.10.0 1.2.5",
		">= 2,< 3":               "2.0.0",
		"2.0.0-rc1":              "2.0.0-rc1",
		"= v1.2, var.x":          "1.2.0",
	} {
		require.Equal(t, strings.Fields(want), ParseConstraints(constraints).Select(all), constraints)
	}
}

func TestExact(t *testing.T) {
	for constraints, want := range map[string]string{"": "", ">= 1.0.0": "", "!= 1.0.0": "", "1.0.0-/../..": "", "1.2": "1.2.0", ">= 1, = 1.2.3-rc1": "1.2.3-rc1"} {
		require.Equal(t, want, ParseConstraints(constraints).Exact(), constraints)
	}
}
