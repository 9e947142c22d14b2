// Force-unlock is one reconcile of a controller whose state is in Kubernetes: it
// inits and plans a directory, and gets past a dead run's lock as its spec allows.
//
//	force-unlock -namespace infra -force-unlock auto -pods 'tf-runner-*' -trust-deletion DIR
//	force-unlock -namespace infra -force-unlock yes -lock-id ID DIR
//
// Where a runner meets the lock and a controller releases it, as in
// tofu-controller, the runner's status has the lock as JSON, and the controller does:
//
//	force-unlock -namespace infra -force-unlock auto -pods 'tf-runner-*' -pending JSON DIR
//
// docs/kubernetes.md has the RBAC rules.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/kube"
)

func main() {
	var policy statelock.Policy // in a controller, these two come from the object's spec
	flag.Var(&policy.ForceUnlock, "force-unlock", "no, yes or auto")
	flag.StringVar(&policy.LockIdentifier, "lock-id", "", "the lock that yes releases")
	var where kube.Options
	flag.StringVar(&where.Server, "server", "https://kubernetes.default.svc", "the API server")
	flag.StringVar(&where.Namespace, "namespace", "default", "the namespace of the state and the runners")
	flag.StringVar(&where.Pods, "pods", "", "a pattern for the names of the runners' pods")
	flag.BoolVar(&where.TrustDeletion, "trust-deletion", false, "count a deleted or replaced pod as gone")
	account := flag.String("account", "/var/run/secrets/kubernetes.io/serviceaccount", "the directory with token and ca.crt")
	journal := flag.String("journal", "/var/lib/runner/journal", "the journal's directory")
	tool := flag.String("tool", "terraform", "terraform or tofu")
	pending := flag.String("pending", "", "run nothing, and release this lock from a runner's status")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "name one directory to plan; -help lists the options")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	guard, err := openGuard(*journal, *account, policy, where)
	if err == nil && *pending != "" {
		err = release(ctx, guard, flag.Arg(0), *pending)
	} else if err == nil {
		err = reconcile(ctx, guard, *tool, flag.Arg(0))
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func openGuard(journal, account string, policy statelock.Policy, where kube.Options) (*statelock.Guard, error) {
	client, err := serviceAccountClient(account)
	if err != nil {
		return nil, err
	}
	where.Logger = slog.Default()
	cluster, err := kube.New(client, where)
	if err != nil {
		return nil, err
	}
	return statelock.Open(journal, statelock.Options{
		Policy: policy, Liveness: cluster.Liveness, Unlock: cluster.Unlock, AtomicUnlock: true, Logger: slog.Default(),
	})
}

// reconcile prints what a controller would put in the object's status.
func reconcile(ctx context.Context, guard *statelock.Guard, tool, dir string) error {
	state, err := filepath.Abs(dir) // a controller would use the object's namespace and name
	if err != nil {
		return err
	}
	for _, step := range []string{"init", "plan"} {
		report, err := guard.Run(ctx, state, func() *exec.Cmd {
			cmd := exec.Command(tool, step, "-input=false", "-no-color")
			cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stderr, os.Stderr
			return cmd
		})
		if report.Unlocked {
			fmt.Printf("released lock %s: %s\n", report.Lock.ID, report.Decision.Reason)
		}
		if report.StateMayBeIncomplete {
			fmt.Println("the state may lack resources that exist")
		}
		if locked := (*statelock.Error)(nil); errors.As(err, &locked) && errors.Is(err, statelock.ErrLocked) {
			fmt.Printf("pending lock %s\n", locked.Lock.ID) // for a person to copy into the spec
			status, _ := json.Marshal(locked.Lock)          // it has only text and a time
			fmt.Printf("status: %s\n", status)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	fmt.Println("planned")
	return nil
}

// release needs neither the tool nor the directory.
func release(ctx context.Context, guard *statelock.Guard, dir, status string) error {
	var lock statelock.Info
	state, err := filepath.Abs(dir)
	if err = errors.Join(err, json.Unmarshal([]byte(status), &lock)); err != nil {
		return err
	}
	report, err := guard.Unlock(ctx, state, lock, statelock.Workspace{})
	if report.Unlocked {
		fmt.Printf("released lock %s: %s\n", report.Lock.ID, report.Decision.Reason)
	}
	return err
}

// serviceAccountClient stands in for client-go's rest.HTTPClientFor.
func serviceAccountClient(dir string) (*http.Client, error) {
	certificate, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("outside a pod, set -account: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	next := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	return &http.Client{
		Transport: bearer{tokenFile: filepath.Join(dir, "token"), next: next},
		// The token is for the API server alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

type bearer struct {
	tokenFile string
	next      http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := os.ReadFile(b.tokenFile) // the kubelet rotates it
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	return b.next.RoundTrip(req)
}
