// Command s3-unlock runs a Terraform command on the s3 backend with use_lockfile,
// and gets past a dead run's lock without AllowRacy. The tool's force-unlock reads
// the lock and then deletes whatever is there; this deletes only what it has read.
//
//	AWS_ACCESS_KEY_ID=… AWS_SECRET_ACCESS_KEY=… AWS_REGION=… s3-unlock -data DIR terraform plan
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

func main() {
	data := flag.String("data", "procsafe-data", "the directory of the journal and the cache")
	policy := statelock.Policy{ForceUnlock: statelock.Auto}
	flag.Var(&policy.ForceUnlock, "force-unlock", "no, yes or auto")
	flag.StringVar(&policy.LockIdentifier, "lock-id", "", "the lock that yes releases")
	flag.Parse()
	if flag.NArg() < 2 {
		fmt.Fprintln(os.Stderr, "usage: s3-unlock [FLAG...] TOOL ARG...")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var report tfrun.Report
	runner, err := tfrun.Open(*data, tfrun.Options{
		State: statelock.Options{Policy: policy, Unlock: fromEnvironment().Unlock, AtomicUnlock: true},
	})
	if err == nil {
		report, err = runner.Run(ctx, "", func() *exec.Cmd {
			cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
			return cmd
		})
	}
	stop()
	if report.State.Unlocked {
		fmt.Fprintf(os.Stderr, "released lock %q\n", report.State.Lock.ID)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(max(report.Result.ExitCode, 1))
	}
}

// Unlock deletes the lock file if it still has lock.ID, in one step.
func (s s3) Unlock(ctx context.Context, lock statelock.Info) error {
	object := lock.Path + ".tflock" // the Path is BUCKET/KEY
	if err := s.checkConditions(ctx, object); err != nil {
		return err
	}
	body, etag, err := s.do(ctx, http.MethodGet, object, "")
	var held struct{ ID string }
	if err == nil {
		err = json.Unmarshal(body, &held)
	}
	if err == nil && (held.ID != lock.ID || etag == "") {
		err = errChanged
	}
	if err == nil {
		_, _, err = s.do(ctx, http.MethodDelete, object, etag)
	}
	return err
}

// checkConditions tries a delete that must fail, on an object of its own. Some
// servers accept If-Match and ignore it.
func (s s3) checkConditions(ctx context.Context, object string) error {
	probe := object + ".probe-" + rand.Text()
	if _, _, err := s.do(ctx, http.MethodPut, probe, ""); err != nil {
		return err
	}
	_, _, err := s.do(ctx, http.MethodDelete, probe, `"00000000000000000000000000000000"`)
	if err == nil {
		return errors.New("the server ignores If-Match on a delete, so no release is atomic there: use the tool's force-unlock with AllowRacy")
	} else if errors.Is(err, errChanged) {
		_, _, err = s.do(ctx, http.MethodDelete, probe, "")
	}
	return err
}
