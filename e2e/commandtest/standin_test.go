package commandtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// slowLock is what the tool says on a busy machine.
var slowLock = regexp.MustCompile(`.*ing state lock. This may take.*\n`)

func TestTheStandInLooksLikeTheTool(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.root(`resource "terraform_data" "a" {}`)
		for i, args := range []string{
			"version", "", "-help", "validate", "plan -detailed-exitcode", "plan -nonsense", "nonsense", "apply missing.plan",
			"state list", "workspace list", "-chdir=. output -json", "console", "plan -version", "-help apply",
		} {
			outcome := func(program string) [3]any {
				var stdout, stderr strings.Builder
				cmd := s.sh(dir, program+" "+args)
				cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("1 + 1\n"), &stdout, &stderr
				_ = cmd.Run()
				return [3]any{slowLock.ReplaceAllString(stdout.String(), ""), stderr.String(), cmd.ProcessState.ExitCode()}
			}
			// The two ways of calling it differ only in how they find the arguments.
			standIn := []string{"TF", "procsafe TF"}[i%2]
			require.Equal(s, outcome(s.rig.Tool), outcome(standIn), args)
		}
	})
}

func TestTheStandInNeverFindsItself(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	copied, shim := t.TempDir(), t.TempDir()
	s.run(copied, "cp "+s.bin+"/procsafe terraform", 0)
	require.NoError(t, os.WriteFile(shim+"/terraform", []byte("#!/bin/sh\nexec "+s.bin+"/terraform \"$@\"\n"), 0o755))
	loop := "PATH=" + s.bin + ":" + copied + ":" + shim
	require.Contains(t, s.run(copied, loop+":$PATH TF plan", 1), "No configuration files")
	require.Contains(t, s.run(copied, loop+" TF version", 1), "PROCSAFE_TOOL")
	require.Contains(t, s.run(copied, "PROCSAFE_TOOL="+s.bin+"/terraform TF version", 1), "procsafe again")
}

func TestPromptsCtrlZAndCtrlCOnATerminal(t *testing.T) {
	eachTool(t, func(s *site) {
		dir, gate := s.blockingRoot()
		cmd := s.sh(dir, "exec bash --norc -i")
		cmd.Env = append(cmd.Env, "PS1=", "TERM=dumb")
		shell, keyboard := console.OnTerminal(s.T, cmd)
		fmt.Fprintln(keyboard, s.tool, "apply")
		require.Contains(s, shell.Await("Do you want to perform"), "\x1b[", "colours")
		shell.Await("Only 'yes'")
		awaitPromptsEnd(s.T, cmd.Process.Pid)
		fmt.Fprint(keyboard, "\x1a")
		shell.Await("Stopped")
		fmt.Fprintln(keyboard, "fg")
		shell.Await(s.tool + " apply")
		fmt.Fprintln(keyboard, "yes")
		require.NoError(s, gate.Await(s.Context()))

		fmt.Fprint(keyboard, "\x1a")
		shell.Await("Stopped")
		fmt.Fprintln(keyboard, `fg; exit $?`)
		shell.Await(s.tool + " apply")
		require.Eventually(s, func() bool { return !anyStopped(cmd.Process.Pid) }, testkit.Patience, 10*time.Millisecond)
		fmt.Fprint(keyboard, "\x03")
		shell.Await("Interrupt received")
		gate.Open()
		require.NotContains(s, shell.Ends(), "Two interrupts")
		s.requireSaved()
	})
}

// awaitPromptsEnd waits until the tool is reading, and its job has the terminal back.
func awaitPromptsEnd(t *testing.T, shell int) {
	require.Eventually(t, func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", shell))
		program, _ := os.Readlink("/proc/" + strings.Fields(string(stat))[7] + "/exe")
		return !slices.Contains([]string{"terraform", "tofu"}, filepath.Base(program)) && !anyStopped(shell)
	}, testkit.Patience, 10*time.Millisecond)
}

func anyStopped(pid int) bool {
	return slices.ContainsFunc(testkit.Descendants(pid), func(pid int) bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return strings.Contains(string(status), "(stopped)")
	})
}

func TestASupervisorsSignalsCostNoState(t *testing.T) {
	t.Parallel()
	for name, attr := range map[string]*syscall.SysProcAttr{"group": {Setpgid: true}, "PID 1": {Setpgid: true, Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, testkit.Terraform)
			dir, gate := s.blockingRoot()
			cmd := s.sh(dir, "exec TF apply -auto-approve")
			if attr.Cloneflags != 0 {
				if exec.Command("unshare", "-pfm", "--mount-proc", "true").Run() != nil {
					t.Skip("needs the privilege to make a PID namespace")
				}
				cmd = s.sh(dir, "mount -t proc proc /proc && exec TF apply -auto-approve")
			}
			cmd.SysProcAttr = attr
			apply := console.Start(t, cmd)
			require.NoError(t, gate.Await(t.Context()))
			require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM))
			apply.Await("Interrupt received")
			apply.Signal(syscall.SIGTERM)
			gate.Open()
			require.NotContains(t, apply.Ends(), "Two interrupts")
			s.requireSaved()
		})
	}
}

func TestALongWaitSaysWhatFor(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	s.reg.SetFaults(func(req registry.Request) registry.Fault {
		if req.Step != registry.Download {
			return registry.Fault{}
		}
		arrived <- struct{}{}
		return registry.Fault{Stall: release}
	})
	init := func() (string, *console.Program) {
		dir := t.TempDir()
		require.NoError(t, tfrig.WriteRoot(dir, tfrig.Uses(provider)))
		return dir, console.Start(t, s.sh(dir, "exec TF init"))
	}
	dir, first := init()
	<-arrived
	_, second := init()
	require.Contains(t, second.Await("procsafe: waiting for"), dir)
	require.Contains(t, s.run(dir, "procsafe status", 0), "the init in "+dir)
	close(release)
	first.Exits(0)
	second.Exits(0)
	require.Equal(t, 1, s.reg.Downloads())
}

func TestUnderTerragrunt(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	stack := t.TempDir()
	for _, unit := range []string{"a", "b", "c"} {
		require.NoError(t, tfrig.WriteRoot(stack+"/"+unit, s.backend.HCL(unit), tfrig.Uses(provider)))
		require.NoError(t, os.WriteFile(stack+"/"+unit+"/terragrunt.hcl", nil, 0o644))
	}
	s.run(stack, "PATH=$PATH:"+filepath.Dir(testkit.Terragrunt.Path(t))+"\n"+documented(t, "terragrunt run --all", s), 0)
	require.Equal(t, 1, s.reg.Downloads())
	require.Equal(t, 3, strings.Count(s.run(stack, "procsafe status", 0), " apply "))
}

func TestOnlyAPersonCanInsist(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.blockingRoot()
	apply, keyboard := console.OnTerminal(t, s.sh(dir, "exec TF apply -auto-approve"))
	require.NoError(t, gate.Await(t.Context()))
	apply.Signal(syscall.SIGINT)
	apply.Await("Interrupt received")
	apply.Signal(syscall.SIGINT)
	time.Sleep(time.Second) // it would have dropped its lock by now
	require.NotEmpty(t, s.holder())
	fmt.Fprint(keyboard, "\x03")
	apply.Await("Two interrupts")
	gate.Open()
	apply.Ends()
}

func TestAnInterruptThatTheToolHadAlreadyIsNotRepeated(t *testing.T) {
	eachTool(t, func(s *site) {
		for _, flag := range []string{"", "-json"} {
			dir, gate := s.blockingRoot()
			cmd := s.sh(dir, "exec TF apply -auto-approve "+flag)
			apply, _ := console.OnTerminal(s.T, cmd)
			require.NoError(s, gate.Await(s.Context()))
			for _, pid := range testkit.Descendants(cmd.Process.Pid) {
				if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); filepath.Base(program) == s.tool {
					require.NoError(s, syscall.Kill(pid, syscall.SIGINT))
				}
			}
			apply.Await("Interrupt received")
			apply.Signal(syscall.SIGTERM)
			time.Sleep(time.Second) // a second interrupt would have come by now
			gate.Open()
			require.NotContains(s, apply.Ends(), "Two interrupts")
			s.requireSaved()
			s.backend.Forget("prod")
		}
	})
}

func TestCtrlCAfterAPromptStopsTheScript(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.blockingRoot()
	cmd := s.sh(dir, "TF apply; touch next")
	script, keyboard := console.OnTerminal(t, cmd)
	script.Await("Only 'yes'")
	fmt.Fprintln(keyboard, "yes")
	require.NoError(t, gate.Await(t.Context()))
	awaitPromptsEnd(t, cmd.Process.Pid)
	fmt.Fprint(keyboard, "\x03")
	script.Await("Interrupt received")
	gate.Open()
	script.Ends()
	s.requireSaved()
	require.NoFileExists(t, dir+"/next")
}

func TestCtrlCAtAProvisionersPromptStopsTheScript(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	// Even the plain tool can lose the resource if the provisioner dies in the instant of the interrupt.
	const ask = `trap '' INT; exec 3<>/dev/tty; read -r name <&3; echo "asked $name" >&3; read -r secret <&3`
	dir := s.root(tfrig.Provisioned("blocking", ask))
	script, keyboard := console.OnTerminal(t, s.sh(dir, "TF apply -auto-approve; touch next"))
	fmt.Fprintln(keyboard, "ada")
	script.Await("asked ada")
	fmt.Fprint(keyboard, "\x03")
	require.NotContains(t, script.Ends(), "Two interrupts")
	s.requireSaved()
	require.NoFileExists(t, dir+"/next")
}

func TestAStepThatReadsTheOutputIsCancelledToo(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"out=$(TF apply -auto-approve)", "while read -r -t 600 line; do :; done < <(TF apply -auto-approve)"} {
		t.Run(line, func(t *testing.T) {
			s := newSite(t, testkit.Terraform)
			gate := testkit.TempGate(t)
			cmd := s.sh(s.root(tfrig.Provisioned("blocking", gate.Script())), line+"; touch next")
			cmd.Path, cmd.Args[0] = "/bin/bash", "bash"
			cmd.Env = append(cmd.Env, "GITHUB_ACTIONS=true")
			step := console.Start(t, cmd)
			require.NoError(t, gate.Await(t.Context()))
			step.Signal(syscall.SIGTERM)
			require.Eventually(t, func() bool { return s.holder() == "" }, testkit.Patience, 10*time.Millisecond)
			step.Ends()
			s.requireSaved()
		})
	}
}

func TestAToolWhoseProvisionerRunsAnotherIsInterruptedAtOnce(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	inner, gate := s.blockingRoot()
	outer := t.TempDir()
	command := "cd " + testkit.ShellQuote(inner) + " && " + s.rig.Tool + " apply -auto-approve; true"
	require.NoError(t, tfrig.WriteRoot(outer, tfrig.Provisioned("blocking", command), s.backend.HCL("outer")))
	s.run(outer, "TF init", 0)
	apply := console.Start(t, s.sh(outer, "exec TF apply -auto-approve"))
	require.NoError(t, gate.Await(t.Context()))
	apply.Signal(syscall.SIGTERM)
	require.Eventually(t, func() bool {
		_, locked := s.backend.Holder("outer")
		return !locked
	}, testkit.Patience, 10*time.Millisecond)
	gate.Open()
	require.NotContains(t, apply.Ends(), "Two interrupts")
	s.requireSaved()
}

func TestABackgroundApplyOutlivesItsStep(t *testing.T) {
	t.Parallel()
	const inSample = 3 // one each that shows by its signals, by its shell and by its session
	for i, line := range []string{
		"nohup TF apply -auto-approve &", "(cd . && TF apply -auto-approve) &", "timeout 1h setsid -f TF apply -auto-approve;",
		"TF apply -auto-approve &", "cd . && TF apply -auto-approve &", "set -m; TF apply -auto-approve &",
		"echo yes | timeout 1h TF apply &", "(cd . && TF apply -auto-approve) & read -r line <",
	} {
		t.Run(line, func(t *testing.T) {
			if i >= inSample {
				testkit.SkipInSample(t)
			}
			s := newSite(t, testkit.Terraform)
			dir, gate := s.blockingRoot()
			endOfStep := testkit.TempGate(t)
			if strings.HasSuffix(line, "<") {
				line += " <(" + endOfStep.Script() + "; echo; sleep 2)"
			} else {
				line += endOfStep.Script()
			}
			cmd := s.sh(dir, line)
			cmd.Path, cmd.Args[0] = "/bin/bash", "bash"
			cmd.Env = append(cmd.Env, "GITHUB_ACTIONS=true")
			step := console.Start(t, cmd)
			require.NoError(t, gate.Await(t.Context()))
			endOfStep.Open()
			time.Sleep(time.Second) // an interrupt would have come by now
			gate.Open()
			require.NotContains(t, step.Ends(), "Interrupt received")
			s.requireSaved()
		})
	}
}

func TestAHangUpUnderNohupStopsNothing(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.blockingRoot()
	apply := console.Start(t, s.sh(dir, "exec nohup TF apply -auto-approve"))
	require.NoError(t, gate.Await(t.Context()))
	apply.Signal(syscall.SIGHUP)
	gate.Open()
	require.NotContains(t, apply.Exits(0), "Interrupt received")
}

func TestUnderTerraformExec(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, `resource "terraform_data" "a" {}`))
	tool, err := tfexec.NewTerraform(dir, s.bin+"/terraform")
	require.NoError(t, err)
	require.NoError(t, tool.SetEnv(s.rig.EnvMap()))
	require.NoError(t, tool.Init(t.Context()))
	changes, err := tool.Plan(t.Context())
	require.NoError(t, err)
	require.True(t, changes)
	require.Contains(t, s.run(dir, "procsafe status", 0), " plan ")
}
