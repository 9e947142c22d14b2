package cachedir

import (
	"regexp"
	"slices"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/internal/tfdiag"
)

var progressPattern = regexp.MustCompile(`\b(Installing|Installed|Using)(?: provider version:| previously-installed)? (\S+/\S+) v\d`)

// phasePattern matches the line with which the tool begins a phase, also in JSON.
var phasePattern = regexp.MustCompile(`(?:^|"@message":")(?:(Initializing (?:modules|provider plugins)|Upgrading modules|Downloading )|Initializing |\w+ has been successfully)`)

// A progress is what the tool has said so far about its downloads.
type progress struct {
	mu         sync.Mutex
	lines      int64
	installing []string // by name
	fetching   bool     // modules or providers; the tool holds no state lock meanwhile

	// downloading is evidence where the tool's output cannot be seen.
	downloading func() bool
}

func (p *progress) readLine(line string, _ bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines++
	if match := phasePattern.FindStringSubmatch(tfdiag.StripColor(line)); match != nil {
		p.fetching = match[1] != ""
	}
	if match := progressPattern.FindStringSubmatch(tfdiag.StripColor(line)); match != nil {
		name := tfconfig.Name(match[2])
		p.installing = slices.DeleteFunc(p.installing, func(other string) bool { return other == name })
		if match[1] == "Installing" {
			p.installing = append(p.installing, name)
		}
	}
}

func (p *progress) snapshot() (lines int64, installing []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines, slices.Clone(p.installing)
}

func (p *progress) isFetching() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fetching || len(p.installing) > 0
}
