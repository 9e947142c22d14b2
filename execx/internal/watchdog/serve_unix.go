//go:build unix

package watchdog

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/tf"
)

// processName is what ps shows.
const processName = "run-watchdog"

// A library has no main function of its own. So any program that links this package
// becomes the watchdog here, but only as the very child that Start has made.
func init() {
	// A runner that did not wait for its answer may have died, and is then no parent.
	runner := os.Getenv(proctree.WatchdogVariable)
	if runner != "" && (runner == strconv.Itoa(os.Getppid()) || slices.Equal(os.Args, []string{processName})) {
		serve()
		syscall.Exit(0) // not os.Exit, which would write a coverage profile
	}
}

// A server is the watchdog's own side.
type server struct {
	updates *json.Decoder
	answers *json.Encoder

	said, witnessed atomic.Uint64
}

func serve() {
	s := &server{
		updates: json.NewDecoder(os.NewFile(updatesDescriptor, "updates")),
		answers: json.NewEncoder(os.NewFile(answersDescriptor, "answers")),
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM)
	signal.Ignore(unix.SIGHUP, unix.SIGQUIT)

	var config Config
	if s.updates.Decode(&config) != nil {
		return
	}
	letGo(firstOutputDescriptor + config.Outputs)
	outputs := make([]*os.File, config.Outputs)
	for i := range outputs {
		outputs[i] = os.NewFile(uintptr(firstOutputDescriptor+i), "output")
	}
	tree := proctree.Adopt(config.Run, config.Policy.Leftovers, outputs[:config.OwnOutputs])
	_ = s.answers.Encode(answer{Protocol: protocol}) // the runner may have died already
	if config.Protocol != protocol {
		return
	}
	go s.witness(signals)

	s.followRunner(tree)
	for _, output := range outputs {
		go s.drain(output)
	}
	proctree.Stop{
		Tree: tree, Policy: config.Policy,
		Signs:  proctree.Signs{Said: s.said.Load, Witnessed: s.witnessed.Load, Deaf: func() bool { return true }},
		Forced: func() bool { return false },
		Log:    func(string) {},
	}.TakeOver()
}

// letGo rids this process of what it has from the host. A lock that it had inherited
// would be held for as long as it lives, and its directory could not be unmounted.
func letGo(firstStray int) {
	const fewest = 256 // for a system that does not list them
	last := fewest
	listed, _ := os.ReadDir("/dev/fd")
	for _, entry := range listed {
		fd, _ := strconv.Atoi(entry.Name())
		last = max(last, fd)
	}
	for fd := firstStray; fd <= last; fd++ {
		// Those that this process has opened itself close on exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	_ = os.Chdir("/")
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
}

func (s *server) witness(signals <-chan os.Signal) {
	for range signals {
		s.witnessed.Store(proctable.Now())
		_ = s.answers.Encode(answer{Protocol: protocol, Witnessed: s.witnessed.Load()}) // the runner may be dead
	}
}

// followRunner returns when the runner has died: one that lives kills this process
// first.
func (s *server) followRunner(tree *proctree.Tree) {
	for {
		var news update
		if s.updates.Decode(&news) != nil {
			return
		}
		if news.Progress != nil {
			tree.Follow(*news.Progress)
		} else {
			s.said.Store(news.Said)
		}
	}
}

// drain keeps a pipe writable. On a full or broken one the tool could not save.
func (s *server) drain(output *os.File) {
	_, _ = io.Copy(&tf.InterruptListener{Heard: func() { s.said.Store(proctable.Now()) }}, output)
}
