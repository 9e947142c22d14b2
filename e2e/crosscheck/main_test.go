package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnErrorOfOnePlatformIsFound(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod":            "module example.test/m\n",
		"m.go":              "package m\n\nfunc f() int { return 1 << 40 }\n",
		"m_windows_test.go": "package m\n\nfunc g() { missing() }\n",
	} {
		require.NoError(t, os.WriteFile(dir+"/"+name, []byte(content), 0o600))
	}
	require.NoError(t, check(dir, "linux/arm64"))
	require.ErrorContains(t, check(dir, "linux/386"), "overflows")
	require.ErrorContains(t, check(dir, "windows/amd64"), "undefined: missing")
}
