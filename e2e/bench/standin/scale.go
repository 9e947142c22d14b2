package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

const (
	usualStates     = 60 // and half as many packages, and as many mirrors as packages
	entriesPerState = 10
	scaleRounds     = 15
)

// printScale gives the CPU time of each command, with its children, on a usual directory and on one
// of ten times the size. The tool is a program that does nothing, so all of that time is procsafe's.
func printScale(program string, rig *tfrig.Rig) error {
	idle, err := exec.LookPath("true")
	if err != nil {
		return err
	}
	usual, large := filepath.Join(rig.Dir, "usual"), filepath.Join(rig.Dir, "large")
	if err := errors.Join(fill(program, rig, usual, usualStates), fill(program, rig, large, 10*usualStates)); err != nil {
		return err
	}
	table := benchkit.Table{{"Command, CPU time", "60 states, 30 packages, 30 mirrors", "Ten times that", "Ratio"}}
	for _, command := range []string{"terraform plan", "status", "audit", "prune -max-size 1TB -unused-for 720h", "doctor"} {
		samples := map[string][]time.Duration{}
		for range scaleRounds {
			for _, dir := range []string{usual, large} {
				cmd := rig.Program(rig.TempDir(), program, strings.Fields(command)...)
				cmd.Env = append(cmd.Env, "PROCSAFE_DIR="+dir, "PROCSAFE_TOOL="+idle)
				if out, err := cmd.CombinedOutput(); err != nil {
					return fmt.Errorf("%s: %w\n%s", command, err, out)
				}
				samples[dir] = append(samples[dir], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
			}
		}
		small, big := benchkit.Median(samples[usual]), benchkit.Median(samples[large])
		table.Add("`"+command+"`", benchkit.Round(small).String(), benchkit.Round(big).String(),
			fmt.Sprintf("%.1f", benchkit.Ratio(big, small)))
	}
	table.Print(os.Stdout)
	return nil
}

// fill has a real init and plan make one state and one mirror in dir, and copies those. Packages
// and audit entries are written as docs/formats describes them.
func fill(program string, rig *tfrig.Rig, dir string, states int) error {
	cmd := rig.Program("", "sh", "-ec", `mkdir -p "$1/module" "$1/root"; cd "$1/module"; echo >main.tf
		git init -q; git add .; git -c user.name=a -c user.email=a@example.test commit -qm first
		cd ../root; echo "module \"m\" { source = \"git::file://$1/module\" }" >main.tf
		"$0" terraform init; "$0" terraform plan`, program, dir+".work")
	cmd.Env = append(cmd.Env, "PROCSAFE_DIR="+dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the first init and plan: %w\n%s", err, out)
	}
	cache := filepath.Join(dir, "cache", "_procsafe")
	err := errors.Join(
		multiply(filepath.Join(dir, "journal", "states"), "*", states, "%032x"),
		multiply(filepath.Join(cache, "modules"), "*.git", states/2, "%024[1]x-%024[1]x.git"))
	for i := range states / 2 {
		files := fmt.Sprintf("%s/packages/example.test/a/p%d/1.0.0/linux_amd64/%064[2]x/files", cache, i)
		err = errors.Join(err, os.MkdirAll(files, 0o700), os.WriteFile(files+"/provider", []byte("#"), 0o700),
			os.WriteFile(fmt.Sprintf("%s/modules/procsafe.turns/%024x", cache, i), nil, 0o600))
	}
	const entry = `{"version":1,"time":"2026-01-01T00:00:00Z","event":"decision","by":"runner@host","pid":1,` +
		`"state":"s3://bucket/key","lock":{"ID":"90173609-99d8-6271-ca9d-152dbb1eb50f","Who":"runner@host"},` +
		`"policy":{"force_unlock":"no"},"evidence":{"backend":"s3","holder":"unknown"},"reason":"automatic release is off"}` + "\n"
	audit := []byte(strings.Repeat(entry, states*entriesPerState))
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "journal", "audit.jsonl"), audit, 0o600))
}

// multiply copies the first directory that matches pattern, until there are count.
func multiply(dir, pattern string, count int, nameFormat string) error {
	found, _ := filepath.Glob(filepath.Join(dir, pattern)) // the pattern is valid
	if len(found) == 0 {
		return fmt.Errorf("%s is empty", dir)
	}
	for i := len(found); i < count; i++ {
		if err := os.CopyFS(filepath.Join(dir, fmt.Sprintf(nameFormat, i)), os.DirFS(found[0])); err != nil {
			return err
		}
	}
	return nil
}
