package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/gitguard"
)

const syncRounds = 15

// monorepo makes the branch main with that many files in 100 directories, and
// branches that each change 100 of them: base-N and pull-N.
func monorepo(g git, dir string, files, branches int) error {
	var stream bytes.Buffer
	write := func(file int, version string) {
		text := strings.Repeat(fmt.Sprintf("resource \"a\" \"b%d\" { version = %q }\n", file, version), 20)
		fmt.Fprintf(&stream, "M 644 inline root%d/module%d/%d.tf\ndata %d\n%s\n", file%100, file/100%20, file, len(text), text)
	}
	stream.WriteString(gitrig.CommitHeader)
	for file := range files {
		write(file, "first")
	}
	for n := range branches {
		for offset, kind := range []string{"base", "pull"} {
			stream.WriteString(commitOn(fmt.Sprint(kind, "-", n), "main"))
			for i := range 100 {
				write(i*199+offset, fmt.Sprint(n))
			}
		}
	}
	if err := g.create(dir, &stream); err != nil {
		return err
	}
	_, err := g.Run(dir, "config", "uploadpack.allowFilter", "true")
	return err
}

func (g git) sync(dir string, opts gitguard.Options, src gitguard.Source) error {
	opts.Git, opts.Env = g.Path, g.Env
	repo, err := gitguard.Open(dir, opts)
	if err == nil {
		_, err = repo.Sync(context.Background(), src)
	}
	return err
}

// script runs git commands, each of which is split at its spaces.
func (g git) script(dir string, commands ...string) error {
	for _, command := range commands {
		if _, err := g.Run(dir, strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

func addRatio(table *benchkit.Table, name string, g git, peer string, medians []time.Duration, most float64) {
	ratio := benchkit.Ratio(medians[0], medians[1])
	table.Add(name, g.version, benchkit.Round(medians[0]).String(), peer+": "+benchkit.Round(medians[1]).String(),
		fmt.Sprintf("%.2f times the cost", ratio), fmt.Sprint("at most ", most), benchkit.Verdict(ratio <= most))
}

func measureSync(table *benchkit.Table, gits []git, root string) error {
	origin := filepath.Join(root, "monorepo")
	if err := monorepo(gits[0], origin, 20_000, 3*syncRounds); err != nil {
		return err
	}
	for _, g := range gits {
		if err := raceSyncs(table, g, "file://"+origin, filepath.Join(root, "sync-"+g.version)); err != nil {
			return err
		}
	}
	return nil
}

func raceSyncs(table *benchkit.Table, g git, url, dir string) error {
	defer os.RemoveAll(dir)
	ours, plain := dir+"/ours", dir+"/plain"
	if err := errors.Join(g.sync(ours, gitguard.Options{}, gitguard.Source{URL: url, Rev: "main"}), g.script("", "clone -q --single-branch "+url+" "+plain)); err != nil {
		return err
	}
	var oursAt, plainAt int
	race := func(name, peer string, most float64, merges bool) error {
		medians, err := benchkit.Interleave(syncRounds, func() error {
			src := gitguard.Source{URL: url, Rev: fmt.Sprint("base-", oursAt)}
			if merges {
				src.Merge = fmt.Sprint("pull-", oursAt)
			}
			oursAt++
			return g.sync(ours, gitguard.Options{}, src)
		}, func() error {
			commands := []string{fmt.Sprint("fetch -q origin base-", plainAt), "checkout -q --detach FETCH_HEAD"}
			if merges {
				commands = append(commands, fmt.Sprint("fetch -q origin pull-", plainAt), "-c user.name=a -c user.email=a@b merge -q --no-ff -m merge FETCH_HEAD")
			}
			plainAt++
			return g.script(plain, commands...)
		})
		if err == nil {
			addRatio(table, name, g, peer, medians, most)
		}
		return err
	}
	syscall.Sync() // writing back the set-up would disturb the samples
	if err := race("Sync, 100 of 20,000 files", "fetch, checkout", 1.5, false); err != nil {
		return err
	}
	if err := race("the same with a merge", "and fetch, merge", 1.3, true); err != nil {
		return err
	}
	neighbour, err := os.Create(dir + "/neighbour")
	for written := 0; err == nil && written < 1<<10; written++ {
		_, err = neighbour.Write(make([]byte, 1<<20))
	}
	if err = errors.Join(err, neighbour.Close()); err != nil {
		return err
	}
	return race("Sync beside an unflushed gigabyte", "fetch, checkout", 1.5, false)
}

func measureSparse(table *benchkit.Table, gits []git, root string) error {
	origin, made := filepath.Join(root, "large"), 0
	if err := monorepo(gits[0], origin, 50_000, 0); err != nil {
		return err
	}
	for _, g := range gits {
		first := func(sparse ...string) func() error {
			return func() error {
				made++
				return g.sync(fmt.Sprint(root, "/first/", made), gitguard.Options{Sparse: sparse}, gitguard.Source{URL: "file://" + origin})
			}
		}
		medians, err := benchkit.Interleave(3, first("root7"), first())
		if err = errors.Join(err, os.RemoveAll(root+"/first")); err != nil {
			return err
		}
		ratio := benchkit.Ratio(medians[1], medians[0])
		table.Add("first Sync of 1% of 50,000 files", g.version, benchkit.Round(medians[0]).String(), "of all: "+benchkit.Round(medians[1]).String(),
			fmt.Sprintf("%.1f times faster", ratio), "at least 5", benchkit.Verdict(ratio >= 5))
	}
	return nil
}

func measureMirrors(table *benchkit.Table, gits []git, root string) error {
	if err := gits[0].create(root+"/served/infra", gitrig.History(20, map[string]string{"main.tf": ""})); err != nil {
		return err
	}
	for _, g := range gits {
		server := gitrig.Serve(g.Path, root+"/served", g.Env, 50e6)
		defer server.Close()
		dir := filepath.Join(root, "mirrored-"+g.version)
		errs := make([]error, 9)
		errs[8] = g.script("", "clone -q "+server.URL+"/infra "+dir+"/plain")
		clone := server.Sent()
		var syncs sync.WaitGroup
		for i := range 8 {
			syncs.Go(func() {
				errs[i] = g.sync(fmt.Sprint(dir, "/", i), gitguard.Options{Mirrors: dir + "/mirrors"}, gitguard.Source{URL: server.URL + "/infra"})
			})
		}
		if syncs.Wait(); errors.Join(errs...) != nil {
			return errors.Join(errs...)
		}
		sent := server.Sent() - clone
		ratio := float64(sent) / float64(clone)
		table.Add("8 cold checkouts at once, with Mirrors", g.version, fmt.Sprintf("%.1f MB", float64(sent)/1e6), fmt.Sprintf("one clone: %.1f MB", float64(clone)/1e6),
			fmt.Sprintf("%.2f times the bytes", ratio), "at most 1.2", benchkit.Verdict(ratio <= 1.2))
	}
	return nil
}
