// Command runner inits workspaces on a cache and does nothing else, so that its
// memory is the library's. It uses only the API of the first release, and so can
// be built against any checkout.
//
// It prints the workspaces that failed, the nanoseconds that all took, and its
// peak resident bytes.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/cachedir"
)

var (
	tool     = flag.String("tool", "", "terraform or tofu")
	dir      = flag.String("cache", "", "the cache directory")
	parallel = flag.Int("parallel", 1, "workspaces at a time")
	plan     = flag.Bool("plan", false, "plan after each init")
)

func main() {
	flag.Parse()
	var opts cachedir.Options
	opts.Retry.Attempts = 1 // no peer retries
	cache, err := cachedir.Open(*dir, opts)
	if err != nil {
		log.Fatal(err)
	}
	var (
		failed  atomic.Int32
		running sync.WaitGroup
	)
	slots, started := make(chan struct{}, *parallel), time.Now()
	for _, root := range flag.Args() {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			_, err := cache.Init(context.Background(), func() *exec.Cmd { return command(root, "init") })
			if err == nil && *plan {
				err = command(root, "plan").Run()
			}
			if err != nil {
				log.Print(err)
				failed.Add(1)
			}
		})
	}
	running.Wait()
	fmt.Println(failed.Load(), time.Since(started).Nanoseconds(), peakMemory())
}

func command(root, subcommand string) *exec.Cmd {
	cmd := exec.Command(*tool, subcommand, "-input=false", "-no-color")
	cmd.Dir = root
	return cmd
}

func peakMemory() int64 {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		log.Fatal(err)
	}
	var kibibytes int64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		log.Fatal(err)
	}
	return kibibytes << 10
}
