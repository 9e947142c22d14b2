package statelocktest

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/memstore"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

// A pool is runners that share a state and a bucket, and nothing else.
type pool struct {
	*site
	bucket memstore.Bucket
	blocks []string // of each new checkout
}

func inAPool(t *testing.T, test func(*testing.T, *pool)) {
	onHTTP(t, func(t *testing.T, s *site) { test(t, &pool{site: s.init()}) })
}

// settled gives the state a serial, after which no plan writes it.
func (p *pool) settled() *pool {
	_, err := p.rig.Run(p.dir, apply...)
	require.NoError(p.t, err)
	return p
}

// A machine has a new journal, and a checkout at a new path.
type machine struct {
	pool         *pool
	dir, journal string
	store        *memstore.Client
	opts         statelock.Options
	warnings     *execx.Capture
	marker       string // in the environment of its tools
}

func (p *pool) machine(policy statelock.Policy) *machine {
	m := &machine{
		pool: p, dir: p.t.TempDir(), journal: p.t.TempDir(), store: p.bucket.Client(nil),
		warnings: execx.NewCapture(0), marker: "STATELOCK_TEST_MACHINE=" + rand.Text(),
	}
	logger := slog.New(slog.NewTextHandler(m.warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	m.opts = statelock.Options{Policy: policy, Tool: p.rig.Tool, Store: m.store, Logger: logger}
	require.NoError(p.t, os.CopyFS(filepath.Join(m.dir, ".terraform"), os.DirFS(filepath.Join(p.dir, ".terraform"))))
	require.NoError(p.t, tfrig.WriteRoot(m.dir, append([]string{p.hcl, config}, p.blocks...)...))
	return m
}

func (m *machine) guard() *statelock.Guard {
	guard, err := statelock.Open(m.journal, m.opts)
	require.NoError(m.pool.t, err)
	return guard
}

func (m *machine) workspace(args ...string) statelock.Workspace {
	return statelock.Workspace{Dir: m.dir, Args: args, Env: m.pool.rig.Env}
}

func (m *machine) key() string {
	key, err := m.workspace("plan").StateKey()
	require.NoError(m.pool.t, err)
	return key
}

func (m *machine) run(args ...string) result { return m.start(nil, args...).wait() }

// A job is a run in the background.
type job struct {
	*machine
	ended  chan struct{}
	result result
}

func (m *machine) start(stdin io.Reader, args ...string) *job {
	j, guard, key, output := &job{machine: m, ended: make(chan struct{})}, m.guard(), m.key(), execx.NewCapture(0)
	go func() {
		defer close(j.ended)
		ctx, cancel := context.WithTimeout(m.pool.t.Context(), testkit.Patience)
		defer cancel()
		j.result.Report, j.result.err = guard.Run(ctx, key, func() *exec.Cmd {
			j.result.starts++
			cmd := m.pool.rig.Command(m.dir, args...)
			cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(cmd.Env, m.marker), stdin, output, output
			return cmd
		})
		j.result.output = output.String()
	}()
	m.pool.t.Cleanup(func() {
		testkit.KillMarked(m.marker)
		<-j.ended
	})
	return j
}

func (j *job) wait() result {
	<-j.ended
	return j.result
}

// hold starts a run, and returns once the store has a record with that text. The record and the lock both name
// another host, so that this one's process table says nothing about the holder.
func (m *machine) hold(text string, args ...string) (j *job, input *os.File) {
	t, backend := m.pool.t, m.pool.http
	host, err := os.Hostname()
	require.NoError(t, err)
	elsewhere := strings.NewReplacer("@"+host, "@elsewhere")
	m.store.SetFault(func(_ context.Context, r memstore.Request, serve func(memstore.Request) error) error {
		r.Data = []byte(elsewhere.Replace(string(r.Data)))
		return serve(r)
	})
	stdin, input, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = stdin.Close(), input.Close() })
	j = m.start(stdin, args...)
	if !m.store.AwaitPut(text, j.ended) {
		require.Fail(t, "the run has ended without the record", "%v\n%s", j.result.err, j.result.output)
	}
	lock, _ := backend.Holder(stateKey)
	lock.Who = elsewhere.Replace(lock.Who)
	backend.SetHolder(stateKey, lock)
	return j, input
}

func (m *machine) holdPlan() (*job, *os.File) { return m.hold(`"bound":true`, askingPlan...) }

var recordedSilence = regexp.MustCompile(`"silence":\d+`)

// vanish ends a machine with no last word. Only then is the Silence of its record cut short: with one as short
// from the start, a busy test machine would have the plan killed by its own runner.
func (j *job) vanish() {
	j.store.SetFault(memstore.Refuse)
	testkit.KillMarked(j.marker)
	<-j.ended
	for name, data := range j.pool.bucket.Objects("open/runs/") {
		j.pool.bucket.Set(name, recordedSilence.ReplaceAll(data, []byte(`"silence":300000000`)))
	}
}

// killPlan returns the ID of the lock that it leaves.
func (p *pool) killPlan() string {
	victim, _ := p.machine(auto).holdPlan()
	victim.vanish()
	return p.holder()
}

// secret is in the state of each apply below.
const secret = "hunter-two"

var secretApply = []string{"apply", "-input=false", "-auto-approve", "-var=answer=" + secret}

// stallApplies holds the applies of new machines after terraform_data.a, until open is called.
func (p *pool) stallApplies() (open func()) {
	gate := testkit.TempGate(p.t)
	p.blocks = []string{tfrig.Provisioned("slow", gate.Script(), "depends_on = [terraform_data.a]")}
	return gate.Open
}

// killApply leaves a lock, and a terraform_data.a that the state lacks.
func (p *pool) killApply() *machine {
	open := p.stallApplies()
	defer p.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Save, Status: 500})() // on a slow day it would save
	victim, _ := p.machine(auto).hold(`terraform_data.slow","action":"create","stage":"started"`, secretApply...)
	victim.vanish()
	open()
	return victim.machine
}

// failToSave returns the ID of the unsaved state.
func (m *machine) failToSave() string {
	defer m.pool.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Save, Status: 500})()
	r := m.run(secretApply...)
	require.ErrorIs(m.pool.t, r.err, statelock.ErrUnsavedState, r.output)
	return r.UnsavedID
}

// keeps checks that a plan leaves the lock alone, for a reason with that phrase.
func (m *machine) keeps(phrase string) {
	t, id := m.pool.t, m.pool.holder()
	t.Helper()
	r := m.run(plan...)
	require.ErrorIs(t, r.err, statelock.ErrLocked, r.output)
	require.ErrorContains(t, r.err, phrase)
	require.Equal(t, id, m.pool.holder())
}

func (m *machine) succeeds(args ...string) result {
	m.pool.t.Helper()
	r := m.run(args...)
	require.NoError(m.pool.t, r.err, r.output)
	return r
}

func (m *machine) state() statelock.State {
	states, err := m.guard().States(m.pool.t.Context())
	require.NoError(m.pool.t, err)
	require.Len(m.pool.t, states, 1)
	return states[0]
}

func (m *machine) audited() (events []statelock.Event) {
	entries, err := m.guard().Audit(m.pool.t.Context())
	require.NoError(m.pool.t, err)
	for _, entry := range entries {
		events = append(events, entry.Event)
	}
	return events
}

// foldersWithSecret returns where the machine has ever put it.
func (m *machine) foldersWithSecret() (folders []string) {
	for _, r := range m.store.Served() {
		if bytes.Contains(r.Data, []byte(secret)) {
			folders = append(folders, filepath.Dir(r.Name))
		}
	}
	return slices.Compact(folders)
}

func (p *pool) requireOnlyAudit() {
	p.t.Helper()
	require.Equal(p.t, p.bucket.Names("audit/"), p.bucket.Names(""))
}

// boundRunner is [runner] under Auto, with a store of its own.
func boundRunner(args []string) int {
	store := new(memstore.Bucket).Client(nil)
	return runUnder(statelock.Options{Policy: auto, Store: store, Silence: time.Hour}, args)
}
