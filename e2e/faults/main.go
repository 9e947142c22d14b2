// Command faults runs the library's calls while their file operations fail,
// their volume fills up or the power goes, and checks what is left.
//
// This process only hands out jobs and prints their results. A job is one
// scenario under one campaign, and runs in a lab: a process with mount and PID
// namespaces of its own. For each trial the lab restores the scenario's volume
// and starts a worker, which makes the call. docs/benchmarks/faults.md has the
// method and the figures.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// The first argument with which this program starts itself.
const (
	labRole    = "lab"
	workerRole = "worker"
)

// settings are the flags.
type settings struct {
	Campaigns, Scenarios, Faults string
	Terraform                    string
	Sample, Cuts, At, Jobs       int
	Seed                         uint64
	Keep                         string
	Verbose                      bool
}

// A job is the work of one lab.
type job struct {
	settings
	Campaign campaign
	Scenario string
	Dir      string // an empty directory, on which the lab mounts its files
}

func main() {
	if err := dispatch(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		if !errors.Is(err, errors.ErrUnsupported) {
			os.Exit(1)
		}
	}
}

func dispatch(args []string) error {
	switch {
	case len(args) == 2 && args[0] == labRole:
		return runLab(args[1])
	case len(args) == 4 && args[0] == workerRole:
		return runWorker(args[1], args[2], args[3])
	}
	var s settings
	flag.StringVar(&s.Campaigns, "campaigns", "errors,full", "any of errors, full, ext4 and xfs; the last two cut the power")
	flag.StringVar(&s.Scenarios, "scenarios", "", "only the scenarios whose names match this `pattern`")
	flag.StringVar(&s.Faults, "faults", "", "only the faults whose names match this `pattern`")
	flag.StringVar(&s.Terraform, "terraform", "", "the `program` to use, which may be tofu (default: the pinned terraform)")
	flag.IntVar(&s.Sample, "sample", 0, "try this many random points for each scenario and fault (default: every point)")
	flag.IntVar(&s.Cuts, "cuts", 500, "cut the power at least this often, shared evenly among scenarios and file systems")
	flag.IntVar(&s.At, "at", 0, "try only this point, or this cut")
	flag.IntVar(&s.Jobs, "jobs", 2, "labs at once")
	flag.Uint64Var(&s.Seed, "seed", 1, "for -sample and the cuts")
	flag.StringVar(&s.Keep, "keep", "", "copy the volume of each failed trial into this `directory`")
	flag.BoolVar(&s.Verbose, "v", false, "print each operation and what each call returned")
	flag.Parse()
	return runCampaigns(s)
}

func runCampaigns(s settings) error {
	jobs, err := plan(s)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		if err := j.Campaign.available(); err != nil {
			return fmt.Errorf("skipped: %w: %w", err, errors.ErrUnsupported)
		}
	}
	if s.Terraform == "" {
		if s.Terraform, err = testkit.Terraform.Find(); err != nil {
			return err
		}
	}
	reg, err := registry.Start(provider, unusedProvider)
	if err != nil {
		return err
	}
	defer reg.Close()
	rig, err := tfrig.New(s.Terraform, reg)
	if err != nil {
		return err
	}
	defer rig.Close()

	tallies, errs := make([]tally, len(jobs)), make([]error, len(jobs))
	slots := make(chan struct{}, max(s.Jobs, 1))
	var labs sync.WaitGroup
	for i, j := range jobs {
		j.Terraform, j.Dir = s.Terraform, rig.TempDir()
		slots <- struct{}{}
		labs.Go(func() {
			defer func() { <-slots }()
			tallies[i], errs[i] = j.run(rig.Env)
		})
	}
	labs.Wait()
	return errors.Join(errors.Join(errs...), report(os.Stdout, jobs, tallies))
}

// plan lists the jobs that the flags select.
func plan(s settings) ([]job, error) {
	selected, err := regexp.Compile(s.Scenarios)
	if _, faultsErr := regexp.Compile(s.Faults); err != nil || faultsErr != nil {
		return nil, errors.Join(err, faultsErr)
	}
	var jobs []job
	cutters := 0
	for name := range strings.SplitSeq(s.Campaigns, ",") {
		c := campaign(name)
		if !slices.Contains(campaigns, c) {
			return nil, fmt.Errorf("there is no campaign %q: choose from %v", name, campaigns)
		}
		for _, sc := range scenarios() {
			if selected.MatchString(sc.name) && sc.joins(c) {
				jobs = append(jobs, job{settings: s, Campaign: c, Scenario: sc.name})
				if c.cutsPower() && !sc.plain {
					cutters++
				}
			}
		}
	}
	if len(jobs) == 0 {
		return nil, fmt.Errorf("no scenario of %s matches %q", s.Campaigns, s.Scenarios)
	}
	for i := range jobs {
		jobs[i].Cuts = (s.Cuts-1)/max(cutters, 1) + 1
	}
	return jobs, nil
}

// run starts the job's lab. Whatever the lab starts or mounts ends with it.
func (j job) run(env []string) (tally, error) {
	description, err := json.Marshal(j)
	if err != nil {
		return tally{}, err
	}
	cmd := self(labRole, string(description))
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = env, os.Stderr, ownNamespaces()
	if _, err := cmd.StdinPipe(); err != nil { // the lab ends when this closes
		return tally{}, err
	}
	out, err := cmd.Output()
	if err != nil {
		return tally{}, fmt.Errorf("the lab for %s under %s broke down: %w", j.Scenario, j.Campaign, err)
	}
	var t tally
	err = json.Unmarshal(out, &t)
	t.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return t, err
}

// ownNamespaces also makes every mount private, as Go does with Unshareflags.
func ownNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
}

func self(args ...string) *exec.Cmd {
	return exec.Command(must(os.Executable()), args...)
}
