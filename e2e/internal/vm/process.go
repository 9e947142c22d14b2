package vm

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/testkit"
)

// A Process runs in a machine.
type Process struct {
	// Lines are its standard output and error. It is closed once the process has
	// ended, or its machine has.
	Lines <-chan string

	conn net.Conn
	err  error
}

// Start runs a program.
func (m *Machine) Start(argv ...string) (*Process, error) {
	conn, err := net.Dial("tcp", m.address)
	if err != nil {
		return nil, err
	}
	lines := make(chan string, 1<<12)
	p := &Process{Lines: lines, conn: conn}
	go func() {
		defer close(lines)
		defer conn.Close()
		for replies := json.NewDecoder(conn); ; {
			var next reply
			if p.err = replies.Decode(&next); p.err != nil || next.Ended {
				if next.Failure != "" {
					p.err = fmt.Errorf("%s on %s: %s", argv[0], m.Name, next.Failure)
				}
				return
			}
			lines <- next.Line
		}
	}()
	p.ask(request{Argv: argv})
	return p, nil
}

// A connection that fails also ends Lines, so the error shows there.
func (p *Process) ask(r request) { _ = json.NewEncoder(p.conn).Encode(r) }

// Send writes a line to the standard input.
func (p *Process) Send(line string) { p.ask(request{Input: line + "\n"}) }

// Kill ends the process and its descendants as the loss of a pod does.
func (p *Process) Kill() { p.ask(request{Kill: true}) }

// Await returns the first line that contains text.
func (p *Process) Await(text string) (string, error) {
	var before []string
	defer time.AfterFunc(testkit.Patience, func() { _ = p.conn.Close() }).Stop()
	for line := range p.Lines {
		if strings.Contains(line, text) {
			return line, nil
		}
		before = append(before, line)
	}
	return "", fmt.Errorf("no %q (%v) in:\n%s", text, p.err, strings.Join(before, "\n")) //nolint:errorlint // it may be nil
}

// Wait returns the rest of the output. An error carries it too.
func (p *Process) Wait() (string, error) {
	var lines []string
	defer time.AfterFunc(2*testkit.Patience, func() { _ = p.conn.Close() }).Stop()
	for line := range p.Lines {
		lines = append(lines, line)
	}
	output := strings.Join(lines, "\n")
	if p.err != nil {
		return output, fmt.Errorf("%w\n%s", p.err, output)
	}
	return output, nil
}
