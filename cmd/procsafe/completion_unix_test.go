//go:build unix

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBashCompletesCommandsAndTheirFlags(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("it needs bash")
	}
	script, _ := call(t, "completion bash", exitOK)
	const pressTab = `COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _procsafe; printf %s "${COMPREPLY[*]}"`
	for typed, want := range map[string]string{
		"t":                "terraform tofu",
		"git ":             "clean scan",
		"git scan -j":      "-json",
		"git scan ":        "", // bash then offers files
		"resolve 3f9a -se": "-serial -set-aside",
		"status -se":       "",
		"completion ":      "bash fish zsh",
		"terraform plan -": "",
	} {
		args := append([]string{"-c", script + pressTab, "bash", "procsafe"}, strings.Split(typed, " ")...)
		offered, err := exec.Command("bash", args...).Output()
		require.NoError(t, err)
		require.Equal(t, want, string(offered), typed)
	}
	call(t, "completion csh", exitUsage)
}
