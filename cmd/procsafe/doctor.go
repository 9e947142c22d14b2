package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

var doctorCommand = command{
	name:    "doctor",
	summary: "Check the volume, the store, the tools, the user and the grace period",
	details: "Run it where the commands run, and as their user. If a check fails, the exit code is 1.",
	example: "procsafe doctor -grace 330s",
	define: func(flags *flag.FlagSet) action {
		var grace time.Duration
		durationFlag(flags, &grace, "grace", "the `duration` that your supervisor allows between SIGTERM and SIGKILL")
		return func(ctx context.Context, _ []string, _ screen) (report, error) { return doctor(ctx, grace) }
	},
}

type level string

const (
	levelOK   level = "ok"
	levelWarn level = "warning"
	levelFail level = "failed"
)

type check struct {
	Name   string `json:"name"`
	Level  level  `json:"level"`
	Found  string `json:"found"`
	Change string `json:"change,omitempty"`
}

func passed(name, found string) check { return check{Name: name, Level: levelOK, Found: found} }

type doctorReport struct {
	Checks []check `json:"checks"`
}

func doctor(ctx context.Context, grace time.Duration) (report, error) {
	r := doctorReport{[]check{
		checkVolume(), checkVariables(), checkTools(ctx), checkLinks(), checkGit(ctx), checkWatchdog(ctx), checkUser(),
		checkGrace(grace),
	}}
	if store := theStore(); store != nil {
		r.Checks = append(r.Checks, checkStore(ctx, store))
	}
	if slices.ContainsFunc(r.Checks, func(c check) bool { return c.Level == levelFail }) {
		return r, refusal{errors.New("a check has failed"), []way{{"Make the change that it names, and then:", procsafeLine("doctor")}}}
	}
	return r, nil
}

func (r doctorReport) print(s screen) {
	s.table([]string{"CHECK", "RESULT", "FOUND"}, rows(r.Checks, func(c check) []string {
		return []string{c.Name, string(c.Level), c.Found}
	}))
	for _, c := range r.Checks {
		if c.Change != "" {
			s.line(c.Name, ": ", c.Change)
		}
	}
}

func checkVolume() check {
	dir, err := runnerDir()
	if err == nil {
		_, err = tfrun.Open(dir, tfrun.Options{})
	}
	if err == nil {
		err = tryProvider(dir)
	}
	if err != nil {
		return check{"volume", levelFail, err.Error(), "set " + dirVariable + " to a writable directory that allows links and programs"}
	}
	if err := lockfile.CheckVolume(dir); err != nil {
		return check{"volume", levelFail, err.Error(), "mount it with working locks, or use it from one host alone"}
	}
	if setting(dirVariable) == "" {
		return check{"volume", levelWarn, dir + ", the default", "in a container, set " + dirVariable + " to a volume that outlives it"}
	}
	return passed("volume", dir)
}

// tryProvider does in dir what a cached provider needs: it is a program behind a link.
func tryProvider(dir string) error {
	scratch, err := os.MkdirTemp(dir, "doctor")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	program, link := filepath.Join(scratch, "provider.exe"), filepath.Join(scratch, "link.exe")
	if err := errors.Join(os.WriteFile(program, []byte("#"), 0o700), os.Symlink(program, link)); err != nil {
		return err
	}
	if _, err := exec.LookPath(link); err != nil {
		return fmt.Errorf("programs cannot run from it, as under noexec: %w", err)
	}
	return nil
}

func checkVariables() check {
	policy, policyErr := policyFromEnvironment()
	_, sizeErr := maxSize()
	_, skipErr := isSet(skipInitVariable)
	_, silenceErr := silence()
	_, podsErr := usePods(&statelock.Options{}, statelock.Workspace{}, screen{io.Discard})
	if err := cmp.Or(policyErr, sizeErr, skipErr, silenceErr, podsErr); err != nil {
		return check{"policy", levelFail, err.Error(), "correct the variable"}
	}
	return passed("policy", fmt.Sprintf("force-unlock: %s; racy backends: %s", policy.ForceUnlock, yesOrNo(policy.AllowRacy)))
}

func checkStore(ctx context.Context, store *sharedStore) check {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := tryStore(ctx, store, "doctor/"+strings.ToLower(rand.Text())); err != nil {
		return check{"store", levelFail, err.Error(),
			"set " + storeVariable + " to a store that exists, and in which this user may put, list, get and delete"}
	}
	return passed("store", "put, list, get and delete work")
}

// versionOf returns the first line of a program's version, and calls no server.
func versionOf(ctx context.Context, program string) (string, error) {
	out := execx.NewCapture(4 << 10)
	cmd := exec.Command(program, "version")
	cmd.Env, cmd.Stdout = append(os.Environ(), "CHECKPOINT_DISABLE=1", "TF_CLI_ARGS="), out
	_, err := execx.Run(ctx, cmd, execx.Options{Timeout: 30 * time.Second})
	line, _, _ := strings.Cut(out.String(), "\n")
	return line, err
}

func checkTools(ctx context.Context) check {
	var found []string
	var problem error
	for _, name := range []string{"terraform", "tofu"} {
		path, err := findTool(name, nil)
		if err != nil {
			problem = cmp.Or(problem, err)
			continue
		}
		version, err := versionOf(ctx, path)
		if err != nil {
			return check{"tools", levelFail, path + ": " + err.Error(), "repair it, or set " + toolVariable + " to one that runs"}
		}
		found = slices.Compact(append(found, version+" at "+path))
	}
	if len(found) == 0 {
		return check{"tools", levelFail, problem.Error(), "install terraform or tofu"}
	}
	return passed("tools", strings.Join(found, "; "))
}

// checkLinks finds a link to procsafe that a real tool hides, as after a version
// manager or a CI action has put its own directory first.
func checkLinks() check {
	if isOff() {
		return check{"stand-in", levelWarn, offVariable + " is set", "unset it: no command is protected"}
	}
	self, _ := os.Executable() // then no link is found
	var links []string
	for _, name := range []string{"terraform", "tofu"} {
		at := slices.IndexFunc(candidates(name), func(path string) bool { return sameFile(path, self) })
		if at < 0 {
			continue
		}
		link := candidates(name)[at]
		if first, _ := exec.LookPath(name); !sameFile(first, self) {
			return check{"stand-in", levelFail, first + " is ahead of " + link + " on PATH",
				"put " + filepath.Dir(link) + " first on PATH"}
		}
		links = append(links, link)
	}
	return passed("stand-in", cmp.Or(strings.Join(links, ", "), `no link is on PATH: call "procsafe terraform"`))
}

func checkGit(ctx context.Context) check {
	version, err := versionOf(ctx, "git")
	if err != nil {
		return check{"git", levelWarn, err.Error(), "install git, if any module comes from it"}
	}
	return passed("git", version)
}

func checkWatchdog(ctx context.Context) check {
	self, _ := os.Executable() // the watchdog then fails too, and says why
	if _, err := execx.Run(ctx, exec.Command(cmp.Or(self, os.Args[0]), "version"), execx.Options{Watchdog: true}); err != nil {
		return check{"watchdog", levelWarn, err.Error(),
			"let procsafe execute itself: a second copy interrupts the tool if the first is killed"}
	}
	return passed("watchdog", "the tool is interrupted even if procsafe is killed")
}

func checkUser() check {
	host, _ := os.Hostname() // the tool ignores the error too
	account, err := user.Current()
	if err != nil {
		return check{"user", levelWarn, err.Error(),
			"give this user ID an account, or set USER and HOME: a lock names its holder by it, and ssh needs it"}
	}
	return passed("user", "locks are taken as "+account.Username+"@"+host)
}

func checkGrace(grace time.Duration) check {
	needed := execx.TerraformOptions().Grace
	change := fmt.Sprintf("allow an apply %s to save its state: "+
		"terminationGracePeriodSeconds in Kubernetes, --stop-timeout in Docker", needed)
	switch {
	case grace == 0:
		return check{"grace", levelWarn, "unknown; Kubernetes allows 30s by default and Docker 10s", change + "; then pass it as -grace"}
	case grace < needed:
		return check{"grace", levelFail, grace.String(), change}
	}
	return passed("grace", grace.String())
}
