package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/fileops"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/volume"
)

// A site is the directory of a lab. Faults strike only its volume.
type site string

// volume is where the library works, and safe holds what stands for other
// machines: remotes, and a person's archive.
func (s site) volume(path ...string) string { return s.join("volume", path) }
func (s site) safe(path ...string) string   { return s.join("safe", path) }

func (s site) join(dir string, path []string) string {
	return filepath.Join(string(s), dir, filepath.Join(path...))
}

func (s site) onVolume(op fileops.Op) bool { return op.Under(s.volume()) }

// A lab runs the trials of one job, one at a time. It is the first process of
// its PID namespace, so the library sees the same few processes in each trial.
type lab struct {
	site
	job      job
	scenario scenario
	disk     volume.Volume
	tally    tally
}

func runLab(description string) error {
	l := &lab{}
	if err := json.Unmarshal([]byte(description), &l.job); err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return errors.New("a lab mounts file systems, and so runs only in namespaces of its own")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // its parent is gone
	}()
	l.site, l.scenario = site(l.job.Dir), scenarioNamed(l.job.Scenario)
	l.furnish()

	if l.job.Campaign.cutsPower() {
		image := must(volume.NewImage(l.volume(), volume.Format(l.job.Campaign)))
		l.prepare(image)
		l.tryCuts(image)
	} else {
		tmpfs := must(volume.NewTmpfs(l.volume()))
		l.prepare(tmpfs)
		if l.job.Campaign == fullVolume {
			l.tryPoints(fullFaults(l.volume(), tmpfs))
		} else {
			l.tryPoints(errorFaults(l.volume()))
		}
	}
	return json.NewEncoder(os.Stdout).Encode(l.tally)
}

const gitConfig = gitrig.Identity + `[init]
	defaultBranch = main
[protocol "file"]
	allow = always
[uploadpack]
	allowFilter = true
`

// furnish sets up the files and the environment that every scenario has.
func (l *lab) furnish() {
	mustDo(unix.Mount("proc", "/proc", "proc", 0, ""))
	mustDo(unix.Mount("tmpfs", string(l.site), "tmpfs", 0, "mode=755"))
	for _, dir := range []string{l.volume(), l.safe("tmp"), l.safe("template")} {
		mustDo(os.MkdirAll(dir, 0o755))
	}
	tree{"gitconfig": gitConfig}.write(l.safe())
	for name, value := range map[string]string{
		"TMPDIR":            l.safe("tmp"),
		"GIT_CONFIG_GLOBAL": l.safe("gitconfig"),
		"GIT_TEMPLATE_DIR":  l.safe("template"), // sample hooks would be a third of all points
		toolVariable:        l.job.Terraform,
		// A collection would close the files that the library has leaked. Without
		// it, terraform also starts a good deal sooner.
		"GOGC": "off",
	} {
		mustDo(os.Setenv(name, value))
	}
}

func (l *lab) prepare(disk volume.Volume) {
	l.disk = disk
	tree{"ballast": "a tmpfs with a limit of zero bytes has no limit\n"}.write(l.volume())
	l.scenario.prepare(l)
	mustDo(disk.Save())
}

// run runs a program that no fault strikes, and returns its output.
func run(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return console.Output(cmd)
}

// mustDo and must are for the rig's own work, whose failure is no finding about
// the library: it ends the lab.
func mustDo(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	mustDo(err)
	return value
}
