package statelock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/procsafe/procsafe/statelock"
)

func ExampleGuard_Run() {
	guard, err := statelock.Open("/var/lib/runner/journal", statelock.Options{
		Policy: statelock.Policy{ForceUnlock: statelock.Auto},
	})
	if err != nil {
		log.Fatal(err)
	}
	report, err := guard.Run(context.Background(), "network/prod", func() *exec.Cmd {
		cmd := exec.Command("terraform", "-chdir=network", "plan", "-input=false")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd
	})
	switch {
	case errors.Is(err, statelock.ErrLocked):
		fmt.Println("try again later:", err)
	case err != nil:
		log.Fatal(err)
	case report.Unlocked:
		fmt.Println("released", report.Lock.ID, "because", report.Decision.Reason)
	}
}

func ExampleGuard_Push() {
	guard, err := statelock.Open("/var/lib/runner/journal", statelock.Options{Tool: "terraform"})
	if err != nil {
		log.Fatal(err)
	}
	// The ID is Report.UnsavedID of the run that was refused.
	report, err := guard.Push(context.Background(), "3f9a01c27be4", statelock.Workspace{Dir: "network"}, statelock.Confirmation{})
	if errors.Is(err, statelock.ErrPushRefused) {
		fmt.Println("a person must compare", report.Copy, "with", report.BackendCopy, report.Differences)
	} else if err != nil {
		log.Fatal(err)
	}
}

func ExampleParse() {
	lock, locked := statelock.Parse("rpc error: code = Unknown desc = error acquiring the state lock: Lock Info: " +
		"ID: f2ab685b Path: Operation: OperationTypePlan Who: runner@tf-runner-0 Version: 1.5.7 " +
		"Created: 2026-01-02 03:04:05.6 +0000 UTC")
	fmt.Println(locked, lock.ID, lock.Who)
	// Output: true f2ab685b runner@tf-runner-0
}

func ExamplePolicy_Decide() {
	policy := statelock.Policy{ForceUnlock: statelock.Auto}
	lock := statelock.Info{ID: "f2ab685b", Operation: "OperationTypePlan"}
	fmt.Println(policy.Decide(lock, statelock.Evidence{Backend: "kubernetes", Holder: statelock.Gone}))
	fmt.Println(policy.Decide(lock, statelock.Evidence{Backend: "kubernetes", Holder: statelock.Alive}))
	fmt.Println(policy.Decide(lock, statelock.Evidence{Backend: "s3", Holder: statelock.Gone}))
	// Output:
	// {true the holder is gone}
	// {false the holder is alive; wait for it to end, or stop it}
	// {false the "s3" backend does not check the ID and release in one step; set AllowRacy to accept that}
}

// A controller releases the lock that a runner has reported, once a person has named it.
func ExampleGuard_Unlock() {
	const id = "90173609-99d8-6271-ca9d-152dbb1eb50f"
	guard, err := statelock.Open("/var/lib/runner/journal", statelock.Options{
		Tool: "terraform", Policy: statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: id},
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = guard.Unlock(context.Background(), "network/prod", statelock.Info{ID: id}, statelock.Workspace{Dir: "network"})
	if err != nil && !errors.Is(err, statelock.ErrNotHeld) {
		log.Fatal(err)
	}
}
