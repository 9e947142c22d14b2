package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/fileops"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/statelock"
)

const (
	journalDir = "journal"
	stateKey   = "prod"
	resource   = "resource \"terraform_data\" \"example\" {}\n"
)

var (
	auto = statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true}
	// reckless releases any lock whose holder is not known to be alive.
	reckless = statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true, SoleUser: true, AfterApply: true}
)

// A backend is the state that a root uses, and what a trial has done to it.
type backend struct {
	*httpbackend.Server
	holder  httpbackend.LockInfo // of the lock that each trial begins with
	history int                  // the number of events before the trial
	audit   string               // the audit log before the trial
	unsaved string               // the state that an apply could not save

	saveFailed atomic.Bool
}

func guardScenarios() []scenario {
	b := &backend{}
	return []scenario{
		{
			// A run that is cut short may leave its own lock, which the next must release.
			name: "guard/plan", prepare: b.serve, start: b.reset,
			first: b.plan(auto), kept: b.releasesAreAudited,
		},
		{
			name: "guard/dead-holder", prepare: then(b.serve, b.killHolder), start: b.reset,
			earlier: b.plan(auto), first: b.plan(auto), kept: b.releasesAreAudited,
		},
		{
			name: "guard/live-in-journal", prepare: b.serve, start: b.holdThroughGuard,
			first: refused(b.plan(reckless), statelock.ErrLocked), live: b.holderHasLock,
		},
		{
			name: "guard/live-process", prepare: then(b.serve, b.holdUnguarded), start: b.reset,
			first: refused(b.plan(reckless), statelock.ErrLocked), live: b.holderHasLock,
		},
		{
			name: "guard/failed-save", prepare: b.serve, start: b.refuseSaves,
			first: b.failingApply(), next: b.blockedIfUnsaved(),
		},
		{
			name: "resolve", prepare: then(b.serve, b.leaveUnsaved), start: b.reset,
			first: b.resolve(), next: both(b.resolve(), b.plan(auto)), kept: b.unsavedIsKept,
		},
	}
}

// serve starts the backend, which lasts as long as the lab, and initialises the root.
func (b *backend) serve(l *lab) {
	b.Server = must(httpbackend.Start())
	b.initialise(l.volume(rootDir))
}

func (b *backend) initialise(dir string) {
	mustDo(tfrig.WriteRoot(dir, b.HCL(stateKey), resource))
	must(run(dir, tool(), "init"))
}

// reset puts back what the volume's copy does not.
func (b *backend) reset(l *lab) (stop func()) {
	request := must(http.NewRequest("UNLOCK", b.URL(stateKey), nil))
	mustDo(must(http.DefaultClient.Do(request)).Body.Close())
	if b.holder.ID != "" {
		b.SetHolder(stateKey, b.holder)
	}
	b.history = len(b.History(stateKey))
	mustDo(os.RemoveAll(l.safe("archive")))
	return func() {}
}

func guardedRun(ctx context.Context, s site, policy statelock.Policy, args ...string) (string, error) {
	guard, err := statelock.Open(s.volume(journalDir), statelock.Options{Policy: policy})
	if err != nil {
		return "", err
	}
	var output bytes.Buffer
	_, err = guard.Run(ctx, stateKey, func() *exec.Cmd {
		cmd := exec.Command(tool(), append(args, "-input=false", "-no-color")...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = s.volume(rootDir), &output, &output
		return cmd
	})
	return output.String(), err
}

func (b *backend) plan(policy statelock.Policy) step {
	return step{
		call: func(ctx context.Context, s site) (string, error) { return guardedRun(ctx, s, policy, "plan") },
		holds: func(_ *lab, output string) error {
			if lock, held := b.Holder(stateKey); held || !strings.Contains(output, "1 to add") {
				return fmt.Errorf("no plan was made, or lock %q is left: %s", lock.ID, output)
			}
			return nil
		},
	}
}

// killHolder kills a guarded plan and its runner while it has the lock. A
// refused plan follows, so that the audit log has something to lose.
func (b *backend) killHolder(l *lab) {
	b.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Status: http.StatusBadGateway, Before: func(ctx context.Context) {
		mustDo(tfrig.AwaitHeld(ctx, l.volume(journalDir)))
		killWorkers()
	}})
	w := l.startWorker(fileops.Own)
	w.call(earlierStep, nil)
	w.close()
	b.holder, _ = b.Holder(stateKey)
	if _, err := guardedRun(context.Background(), l.site, statelock.Policy{}, "plan"); !errors.Is(err, statelock.ErrLocked) {
		panic(fmt.Sprint("the killed plan left no lock: ", err))
	}
	b.audit = must(readEntry(l.volume(journalDir, "audit.jsonl")))
}

// holdUnguarded leaves a plain plan with the lock for as long as the lab lasts.
func (b *backend) holdUnguarded(l *lab) {
	b.initialise(l.safe("other"))
	stalled, _ := b.StallHolder(stateKey)
	cmd := exec.Command(tool(), "plan")
	cmd.Dir = l.safe("other")
	mustDo(cmd.Start())
	<-stalled
	b.holder, _ = b.Holder(stateKey)
}

// holdThroughGuard plays a guarded run in another container. No terraform can be
// seen, so the journal alone knows that the holder lives.
func (b *backend) holdThroughGuard(l *lab) (stop func()) {
	guard := must(statelock.Open(l.volume(journalDir), statelock.Options{}))
	ctx, cancel := context.WithCancel(context.Background())
	locked, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		plan := statelock.Workspace{Dir: l.volume(rootDir), Args: []string{"plan"}}
		_, err := guard.RunFunc(context.Background(), stateKey, plan, func(context.Context) error {
			who := must(user.Current()).Username + "@" + must(os.Hostname())
			b.holder = httpbackend.LockInfo{ID: "live", Operation: "OperationTypePlan", Who: who, Created: time.Now().UTC()}
			b.reset(l)
			close(locked)
			<-ctx.Done()
			return nil
		})
		if ctx.Err() == nil {
			panic(err)
		}
	}()
	<-locked
	return func() {
		cancel()
		<-ended
	}
}

func (b *backend) holderHasLock(*lab) error {
	if lock, _ := b.Holder(stateKey); lock.ID != b.holder.ID {
		return errors.New("the state lock was released")
	}
	return nil
}

// releasesAreAudited checks that the audit log has its earlier lines, and a
// decision for each lock that was released.
func (b *backend) releasesAreAudited(l *lab) error {
	log, _ := readEntry(l.volume(journalDir, "audit.jsonl")) // it may not exist yet
	if !strings.HasPrefix(log, b.audit) {
		return errors.New("the audit log has lost its earlier lines")
	}
	var decided []string
	for line := range strings.Lines(log) {
		var entry struct {
			Unlock bool
			Lock   struct{ ID string }
		}
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Unlock {
			decided = append(decided, entry.Lock.ID)
		}
	}
	for _, event := range b.History(stateKey)[b.history:] {
		if event.Op == httpbackend.ForceUnlock && !slices.Contains(decided, event.Lock.ID) {
			return fmt.Errorf("the audit log lacks the release of %s", event.Lock.ID)
		}
	}
	return nil
}
