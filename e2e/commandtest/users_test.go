package commandtest

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestTwoUsersShareAGroupsVolume(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root, to act as two users")
	}
	const group, first, second, stranger = 4000, 4001, 4002, 4003
	s := newSite(t, testkit.Terraform)
	// Copies, since the checkout may lie in root's home.
	s.run(s.rig.Dir, "mkdir bin work volume && cp "+s.bin+"/procsafe "+s.rig.Tool+" bin && chmod -R a+rX . && chmod 1777 work tmp && chgrp 4000 volume && chmod 2770 volume", 0)
	s.run(s.rig.Dir, "git init -q module && cd module && touch main.tf && git add . && git -c user.name=a -c user.email=a@b commit -qm a && chmod -R a+rX . && git config --global safe.directory '*' && chmod a+r ~/.gitconfig", 0)
	volume := s.rig.Dir + "/volume"
	as := func(user uint32, line string, code int) string {
		t.Helper()
		cmd := s.sh(s.rig.Dir+"/work", "umask 077; "+line)
		cmd.Env = append(cmd.Env, "PATH="+s.rig.Dir+"/bin:"+os.Getenv("PATH"), "PROCSAFE_DIR="+volume, "SSL_CERT_FILE=", "USER=ci")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		if user != stranger {
			cmd.SysProcAttr.Credential.Groups = []uint32{group}
		}
		return console.Start(t, cmd).Exits(code)
	}
	config := s.backend.HCL("prod") + tfrig.Uses(provider) + `module "m" { source = "git::file://` + s.rig.Dir + `/module" }`
	job := func(dir string) string {
		return "mkdir " + dir + " && cd " + dir + " && echo " + testkit.ShellQuote(config) + " >main.tf && procsafe terraform init && procsafe terraform plan && cd .. && rm -r " + dir
	}
	require.NotContains(t, as(first, job("a"), 0)+as(second, job("b"), 0), "procsafe: ")
	require.Equal(t, 1, s.reg.Downloads())
	require.Contains(t, as(second, "procsafe status", 0), "providers: 1, modules: 1")
	require.Empty(t, s.run(volume, "find . -perm /o+rwx -not -type l -not -name terraform-provider*", 0), "a provider has the mode of its zip")
	as(stranger, "procsafe status", 1)
	as(second, "procsafe prune -unused-for 1ns", 0)
	require.Contains(t, as(first, "procsafe status", 0), "providers: 0, modules: 0")
}

// As in an image that is built as root and run as another user.
func TestAnotherUserRunsAReadOnlyWorkspaceButCannotReadTheCache(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root, to act as two users")
	}
	s := newSite(t, testkit.Terraform)
	dir := s.rig.Dir + "/work"
	s.run(s.rig.Dir, "mkdir bin work volume own && cp "+s.bin+"/procsafe "+s.rig.Tool+" bin && chmod -R a+rX . && chmod 1777 own tmp", 0)
	require.NoError(t, tfrig.WriteRoot(dir, tfrig.Uses(provider)))
	s.run(dir, "umask 022; PROCSAFE_DIR=$PWD/../volume TF init", 0)
	other := func(line string, code int) {
		t.Helper()
		cmd := s.sh(dir, line)
		cmd.Env = append(cmd.Env, "PATH="+s.rig.Dir+"/bin:"+os.Getenv("PATH"), "PROCSAFE_DIR="+s.rig.Dir+"/own/data", "SSL_CERT_FILE=", "USER=ci")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4001, Gid: 4001}}
		console.Start(t, cmd).Exits(code)
	}
	other("test -d ../volume/cache/_procsafe && ! test -x ../volume/cache/_procsafe", 0)
	other("terraform init && procsafe terraform init && procsafe terraform validate", 0)
}
