package nfstest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/e2e/internal/vm"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	kills = flag.Int("kills", 40, "how many kills the soak makes, half under each version of NFS")
	seed  = flag.Uint64("seed", 1, "of the soak's choices")
)

// A role lists the kinds of job that a worker draws from. Each host has one worker for each.
const (
	quickJobs = "lock lock ensure ensure prune"
	syncJobs  = "sync race"
	planJobs  = "plan"
)

var roles = []string{quickJobs, syncJobs, planJobs}

type soak struct {
	*cluster
	t           *testing.T
	dir, origin string
	random      *rand.Rand
	progress    chan struct{}
	listeners   sync.WaitGroup
	seats       []*seat

	mu        sync.Mutex
	holders   map[string]map[*seat]bool // by lock; true: exclusively
	syncs     []string                  // in the order of their first gits
	done      map[string]int
	planKills map[string][]time.Time // by host
}

// A seat is one role on one host, and the process that has it now.
type seat struct {
	host
	role    string
	process *vm.Process
	doomed  bool // what it says from now on does not count
	ended   chan struct{}
}

func TestSoak(t *testing.T) {
	c := newCluster(t)
	c.on(t, "kills", both, func(t *testing.T, dir string) {
		s := &soak{
			cluster: c, t: t, dir: dir, origin: c.newOrigin(t, dir), random: rand.New(rand.NewPCG(*seed, 0)), progress: make(chan struct{}, 1),
			holders: map[string]map[*seat]bool{}, done: map[string]int{}, planKills: map[string][]time.Time{},
		}
		s.run(*kills / len(both))
	})
}

func (s *soak) run(kills int) {
	defer s.listeners.Wait()
	defer func() { s.kill(s.seats...) }()
	s.join(s.a)
	s.join(s.b)
	killed := map[string]int{}
	for kill := 1; kill <= kills && !s.t.Failed(); kill++ {
		s.awaitProgress(1 + s.random.IntN(20))
		if kill%50 == 10 {
			s.t.Logf("kill %d of %d is that of a host; jobs so far: %s", kill, kills, s.jobsDone())
			killed["host"]++
			s.killHost([]host{s.a, s.b}[s.random.IntN(2)])
			continue
		}
		victim := s.pickVictim()
		killed[victim.role]++
		s.kill(victim)
		s.fill(victim)
	}

	// Whatever the kills have left, every kind of job must work again.
	during := s.jobsDone()
	s.mu.Lock()
	clear(s.done)
	s.mu.Unlock()
	for deadline := time.Now().Add(5 * testkit.Patience); !s.hasDoneAll() && !s.t.Failed(); s.awaitProgress(1) {
		require.True(s.t, time.Now().Before(deadline), "some kind of job is stuck: %s", s.jobsDone())
	}
	s.t.Logf("killed: %v; %d state locks released; jobs: %s", killed, s.checkReleases(), during)
}

// pickVictim mostly spares the slower roles, which under emulation would otherwise
// never finish a job. A plan has the state lock too briefly to be hit by chance alone.
func (s *soak) pickVictim() *seat {
	role, draw := quickJobs, s.random.IntN(40)
	switch {
	case draw == 0:
		role = planJobs
	case draw <= 6:
		role = syncJobs
	}
	on := []host{s.a, s.b}[s.random.IntN(2)].Name
	if lock, held := s.backend.Holder(path.Base(s.dir)); held && draw%4 == 0 {
		role, on = planJobs, strings.TrimPrefix(lock.Who, "root@")
	}
	return s.seats[slices.IndexFunc(s.seats, func(each *seat) bool { return each.role == role && each.Name == on })]
}

func (s *soak) jobsDone() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(s.done)
}

func (s *soak) hasDoneAll() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(strings.Fields(strings.Join(roles, " ")), func(kind string) bool { return s.done[kind] < 2 })
}

func (s *soak) awaitProgress(events int) {
	for range events {
		select {
		case <-s.progress:
		case <-time.After(testkit.Patience):
			s.t.Fatal("every worker is stuck")
		}
	}
}

func (s *soak) join(h host) {
	h.writeRoot(s.t, "/root"+s.dir, tfrig.Uses(provider)+s.backend.HCL(path.Base(s.dir)))
	for _, role := range roles {
		added := &seat{host: h, role: role}
		s.seats = append(s.seats, added)
		s.fill(added)
	}
}

func (s *soak) fill(place *seat) {
	process, err := place.Start(append([]string{"tests", "work", s.dir, s.origin, fmt.Sprint(s.random.Int())}, strings.Fields(place.role)...)...)
	require.NoError(s.t, err)
	ended := make(chan struct{})
	place.process, place.doomed, place.ended = process, false, ended
	s.listeners.Go(func() {
		defer close(ended)
		for line := range process.Lines {
			s.hear(place, line)
			process.Send("heard")
		}
		s.hear(place, "ended by itself")
	})
}

// hear is the judge.
func (s *soak) hear(from *seat, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if from.doomed {
		return
	}
	switch verb, object, _ := strings.Cut(line, " "); verb {
	case "enter", "share":
		for other, exclusive := range s.holders[object] {
			if exclusive || verb == "enter" {
				s.t.Errorf("two holders of %s: on %s and on %s", object, other.Name, from.Name)
			}
		}
		if s.holders[object] == nil {
			s.holders[object] = map[*seat]bool{}
		}
		s.holders[object][from] = verb == "enter"
	case "leave":
		delete(s.holders[object], from)
	case "git":
		if at := slices.Index(s.syncs, object); at < 0 {
			s.syncs = append(s.syncs, object)
		} else if at != len(s.syncs)-1 {
			s.t.Errorf("a Sync on %s went on after another had begun", from.Name)
		}
	case "done":
		s.done[object]++
	case "holding":
	default:
		s.t.Errorf("on %s: %s", from.Name, line)
	}
	select {
	case s.progress <- struct{}{}:
	default:
	}
}

// doom comes before the kill, since the next holder may be heard of first.
func (s *soak) doom(victims []*seat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, victim := range victims {
		victim.doomed = true
		for _, holders := range s.holders {
			delete(holders, victim)
		}
	}
}

func (s *soak) kill(victims ...*seat) {
	s.doom(victims)
	for _, victim := range victims {
		began := time.Now()
		victim.process.Kill()
		<-victim.ended
		if victim.role == planJobs {
			s.planKills[victim.Name] = append(s.planKills[victim.Name], began)
		}
	}
}

func (s *soak) killHost(h host) {
	isThere := func(each *seat) bool { return each.host == h }
	victims := slices.DeleteFunc(slices.Clone(s.seats), func(each *seat) bool { return !isThere(each) })
	s.doom(victims)
	h.PowerOff()
	s.kill(victims...)
	s.seats = slices.DeleteFunc(s.seats, isThere)

	// Nothing in the journal can tell a dead host from one that is cut off, so its
	// state lock is left to a person.
	state := path.Base(s.dir)
	if lock, held := s.backend.Holder(state); held && lock.Who == "root@"+h.Name {
		s.backend.Free(state)
	}
	require.NoError(s.t, h.Boot())
	s.join(h)
}

// checkReleases fails for a state lock whose holder had not been killed by then.
func (s *soak) checkReleases() (released int) {
	var taken time.Time
	for _, event := range s.backend.History(path.Base(s.dir)) {
		switch event.Op {
		case httpbackend.Lock:
			taken = event.Time
		case httpbackend.ForceUnlock:
			released++
			// A request can arrive a moment after its sender's death.
			wasKilled := func(at time.Time) bool { return at.After(taken.Add(-2*time.Second)) && at.Before(event.Time) }
			require.True(s.t, slices.ContainsFunc(s.planKills[strings.TrimPrefix(event.Lock.Who, "root@")], wasKilled), "a live lock was released: %+v", event)
		}
	}
	return released
}
