package cachedir

import (
	"maps"
	"regexp"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/internal/tfdiag"
)

var progressPattern = regexp.MustCompile(`\b(Installing|Installed|Using)(?: provider version:| previously-installed)? (\S+/\S+) v\d`)

// A progress is what the tool has said so far about installing providers.
type progress struct {
	mu         sync.Mutex
	lines      int64
	installing map[string]bool // by name: true while it lasts, false once done
}

func newProgress() *progress { return &progress{installing: map[string]bool{}} }

func (p *progress) readLine(line string, _ bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines++
	if !strings.Contains(line, "Install") && !strings.Contains(line, "Using") {
		return
	}
	if match := progressPattern.FindStringSubmatch(tfdiag.StripColor(line)); match != nil {
		p.installing[tfconfig.Name(match[2])] = match[1] == "Installing"
	}
}

func (p *progress) snapshot() (lines int64, installing map[string]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines, maps.Clone(p.installing)
}
