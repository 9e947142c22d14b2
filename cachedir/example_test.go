package cachedir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/cachedir"
)

func ExampleCache_Init() {
	cache, err := cachedir.Open("/data/cache", cachedir.Options{})
	if err != nil {
		log.Fatal(err)
	}
	report, err := cache.Init(context.Background(), func() *exec.Cmd {
		return exec.Command("terraform", "-chdir=/data/roots/network", "init", "-input=false")
	})
	var failure *cachedir.Error
	if errors.As(err, &failure) {
		fmt.Println(failure.Output)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("reused", report.Reused, "downloaded", report.Downloaded)
}

func ExampleCache_InitFunc() {
	cache, err := cachedir.Open("/data/cache", cachedir.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ws := cachedir.Workspace{Dir: "/data/roots/network", Args: []string{"init", "-upgrade"}}
	_, err = cache.InitFunc(context.Background(), ws, func(ctx context.Context, extraEnv map[string]string) error {
		cmd := exec.CommandContext(ctx, "sh", "-c", ". ./credentials.sh && terraform init -upgrade")
		cmd.Dir, cmd.Env = ws.Dir, os.Environ()
		for name, value := range extraEnv {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output) // the retry rules read the output
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleCache_Ensure() {
	dir, _ := os.MkdirTemp("", "cache")
	defer os.RemoveAll(dir)
	cache, err := cachedir.Open(dir, cachedir.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		entry, err := cache.Ensure(context.Background(), "chart nginx 1.2.3", func(_ context.Context, dir string) error {
			fmt.Println("fetching")
			return os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("name: nginx"), 0o644)
		})
		if err != nil {
			log.Fatal(err)
		}
		chart, _ := os.ReadFile(filepath.Join(entry.Dir, "Chart.yaml"))
		fmt.Println(string(chart), entry.Release())
	}

	report, err := cache.Prune(context.Background(), cachedir.PruneOptions{MaxBytes: 10, UnusedFor: 30 * 24 * time.Hour})
	fmt.Printf("pruned %q, %d bytes, %v\n", report.Removed, report.FreedBytes, err)
	// Output:
	// fetching
	// name: nginx <nil>
	// name: nginx <nil>
	// pruned ["chart nginx 1.2.3"], 11 bytes, <nil>
}

func ExampleCache_Section() {
	dir, _ := os.MkdirTemp("", "cache")
	defer os.RemoveAll(dir)
	cache, err := cachedir.Open(dir, cachedir.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = cache.Section(context.Background(), "helm repo update", func(context.Context) error {
		fmt.Println("no other process is in this section")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: no other process is in this section
}

// An entry is safe from Prune for as long as it is held.
func ExampleCache_Prune() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cache, _ := cachedir.Open(dir, cachedir.Options{})
	entry, _ := cache.Ensure(ctx, "chart 1.0", func(_ context.Context, dir string) error {
		return os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("name: chart"), 0o644)
	})
	for range 2 {
		report, err := cache.Prune(ctx, cachedir.PruneOptions{MaxBytes: 1})
		fmt.Println(report.Removed, err)
		_ = entry.Release()
	}
	// Output:
	// [] <nil>
	// [chart 1.0] <nil>
}
