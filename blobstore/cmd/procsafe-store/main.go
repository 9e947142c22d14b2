// Command procsafe-store gives the command procsafe the bucket in PROCSAFE_STORE. procsafe starts it, and
// finds it beside itself or on PATH. "procsafe-store version" names the build.
//
// Each line of stdin is a request in JSON. Each gets a line on stdout with the same id, as soon as it is
// done, and so in any order. Data is in base64.
//
//	{"version":1,"id":7,"op":"get","name":"a/b"}
//	{"version":1,"id":7,"data":"aGk="}
//
// The operations are put, get, list (of the prefix in name), delete, and cancel, which ends the request
// with its id and has no reply of its own. The program ends when stdin does.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"

	"github.com/procsafe/procsafe/blobstore"
)

func main() {
	if len(os.Args) == 2 && strings.TrimLeft(os.Args[1], "-") == "version" {
		fmt.Println(version())
		return
	}
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, `procsafe-store takes no arguments but "version": procsafe starts it. To try it, run "procsafe doctor".`)
		os.Exit(2)
	}
	// Some runners cancel a job by signalling all its processes. An unsaved state is uploaded after that.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)

	replies := os.Stdout
	os.Stdout = os.Stderr // whatever an SDK prints must not pass for a reply
	open := sync.OnceValues(func() (store, error) {
		return blobstore.Open(context.Background(), os.Getenv("PROCSAFE_STORE"))
	})
	go func() { _, _ = open() }() // each request reports a failure
	if err := serve(os.Stdin, replies, open); err != nil {
		fmt.Fprintln(os.Stderr, "procsafe-store:", err)
		os.Exit(1)
	}
}

// version names the build, in the form of "procsafe version". Only a build from a checkout records its commit.
func version() string {
	number, commit := "unknown", ""
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		number = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				commit = " commit " + setting.Value
			}
		}
	}
	return fmt.Sprintf("procsafe-store %s %s %s/%s%s", number, runtime.Version(), runtime.GOOS, runtime.GOARCH, commit)
}
