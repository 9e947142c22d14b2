package vm

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	servePort = 7000
	serving   = "the machine is serving"

	// hostAddress is how qemu shows its host's loopback to a machine.
	hostAddress = "10.0.2.2"
)

// Each process has a connection, whose first request starts it.
type request struct {
	Argv  []string
	Input string
	Kill  bool
}

type reply struct {
	Line    string
	Ended   bool
	Failure string
}

// Serve runs inside a machine, and starts what [Machine.Start] asks for. It
// forwards the given ports of the machine's loopback to those of the host's.
func Serve(ports ...string) error {
	for _, port := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		go func() { _ = accept(listener, func(conn net.Conn) { forward(conn, port) }) }()
	}
	listener, err := net.Listen("tcp", "10.0.2.15:"+strconv.Itoa(servePort))
	if err != nil {
		return err
	}
	fmt.Println(serving)
	return accept(listener, func(conn net.Conn) {
		replies, last := json.NewEncoder(conn), reply{Ended: true}
		if err := run(json.NewDecoder(conn), replies); err != nil {
			last.Failure = err.Error()
		}
		_ = replies.Encode(last) // nobody may be listening
	})
}

func accept(listener net.Listener, handle func(net.Conn)) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func forward(conn net.Conn, port string) {
	host, err := net.Dial("tcp", net.JoinHostPort(hostAddress, port))
	if err != nil {
		return
	}
	go func() {
		defer host.Close()
		_, _ = io.Copy(host, conn)
	}()
	_, _ = io.Copy(conn, host)
}

func run(requests *json.Decoder, replies *json.Encoder) error {
	var next request
	if err := requests.Decode(&next); err != nil {
		return err
	}
	cmd := exec.Command(next.Argv[0], next.Argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	// The process is reaped only once nothing can signal it any more.
	alive := make(chan bool, 1)
	alive <- true
	go func() {
		for next := (request{}); requests.Decode(&next) == nil && !next.Kill; next = (request{}) {
			_, _ = io.WriteString(input, next.Input) // it may have ended
		}
		if <-alive {
			testkit.KillTree(cmd.Process.Pid)
			alive <- true
		}
	}()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		_ = replies.Encode(reply{Line: lines.Text()}) // a lost connection kills it
	}
	<-alive
	alive <- false
	return cmd.Wait()
}
