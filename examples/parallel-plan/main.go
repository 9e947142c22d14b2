// Command parallel-plan inits and plans directories on a cache that any number
// of processes share. Together they fetch the tool once, download each provider
// once, and run no more than -slots plans at a time.
//
//	parallel-plan -data DIR -url ZIP_URL -sha256 HEX [-slots N] DIR...
package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/lockfile"
)

var (
	data     = flag.String("data", "", "the `directory` that the processes share")
	url      = flag.String("url", "", "the `URL` of a release zip of the tool")
	sum      = flag.String("sha256", "", "the zip's SHA-256, in `hex`")
	program  = flag.String("program", "terraform", "the executable's `name` in the zip")
	slots    = flag.Int("slots", 4, "how many plans run at a time, in all processes together")
	maxBytes = flag.Int64("max-bytes", 10<<30, "the size to prune the cache to")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *data == "" || *url == "" || *sum == "" || flag.NArg() == 0 {
		log.Fatal("usage: parallel-plan -data DIR -url ZIP_URL -sha256 HEX [-slots N] DIR...")
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dirs []string) (err error) {
	cache, err := cachedir.Open(filepath.Join(*data, "cache"), cachedir.Options{})
	if err != nil {
		return err
	}
	release, err := cache.Ensure(ctx, "release "+strings.ToLower(*sum), fetchRelease)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release.Release()) }() // Prune spares it until then

	failures := make([]error, len(dirs))
	var running sync.WaitGroup
	for i, dir := range dirs {
		running.Go(func() {
			output := execx.NewCapture(16 << 10)
			if err := plan(ctx, cache, filepath.Join(release.Dir, *program), dir, output); err != nil {
				failures[i] = fmt.Errorf("%s: %w\n%s", dir, err, output)
			}
		})
	}
	running.Wait()

	// Safe beside other processes' runs: what a workspace links to stays.
	pruned, err := cache.Prune(ctx, cachedir.PruneOptions{MaxBytes: *maxBytes, UnusedFor: 30 * 24 * time.Hour})
	fmt.Printf("pruned %d, kept %d bytes\n", len(pruned.Removed), pruned.KeptBytes)
	return errors.Join(append(failures, err)...)
}

func plan(ctx context.Context, cache *cachedir.Cache, tool, dir string, output io.Writer) (err error) {
	slot, err := lockfile.AcquireSlot(ctx, filepath.Join(*data, "slots"), *slots, lockfile.Options{Purpose: "plan " + dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, slot.Release()) }()

	command := func(subcommand string) *exec.Cmd {
		cmd := exec.Command(tool, subcommand, "-input=false", "-no-color")
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
		return cmd
	}
	report, err := cache.Init(ctx, func() *exec.Cmd { return command("init") })
	if err != nil {
		return err
	}
	if _, err := execx.Run(ctx, command("plan"), execx.TerraformOptions()); err != nil {
		return err
	}
	fmt.Printf("%s: planned, reused %d, downloaded %d\n", dir, len(report.Reused), len(report.Downloaded))
	return nil
}

// fetchRelease fills a private directory; Ensure shows it only if this succeeds.
func fetchRelease(ctx context.Context, dir string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, *url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("downloading the tool: %s", response.Status)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, 512<<20))
	if err != nil {
		return fmt.Errorf("downloading the tool: %w", err)
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(body)); !strings.EqualFold(got, *sum) {
		return fmt.Errorf("the download's SHA-256 is %s: check -url and -sha256", got)
	}
	archive, err := zip.NewReader(bytes.NewReader(body), int64(len(body)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, archive) // keeps the execute bits
}
