// Package vm runs programs in emulated amd64 machines, which needs neither
// privileges nor KVM. A machine boots what scripts/guest/pack.sh has made, and its
// /main ends by calling [Serve]. It has no route to anything but this host's
// loopback, and to the machines that it is wired to.
package vm

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/testkit"
)

// A Machine is one that can be started, and started again after [Machine.PowerOff].
type Machine struct {
	Name                    string // /main gets it as $name
	Kernel, Initramfs, Disk string
	ClockAhead              time.Duration

	// Its eth1 leads to a hub. Others can plug into that at the paths in Sockets,
	// and it is plugged into Uplink.
	Sockets []string
	Uplink  string

	qemu    *exec.Cmd
	address string // of Serve
}

// Boot returns once the machine serves. It ends with this process at the latest.
func (m *Machine) Boot() error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	m.address = free.Addr().String()
	if err := free.Close(); err != nil {
		return err
	}
	qemu := exec.Command("qemu-system-x86_64", m.arguments()...)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	console, err := qemu.StdoutPipe()
	if err != nil {
		return err
	}
	qemu.Stderr = qemu.Stdout
	if err := qemu.Start(); err != nil {
		return err
	}
	m.qemu = qemu
	defer time.AfterFunc(2*testkit.Patience, func() { _ = qemu.Process.Kill() }).Stop()
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(console, &said)); lines.Scan(); {
		if strings.Contains(lines.Text(), serving) {
			go func() { _, _ = io.Copy(io.Discard, console) }() // a full pipe would stop the machine
			return nil
		}
	}
	m.PowerOff()
	return errors.New(m.Name + " did not boot:\n" + said.String())
}

func (m *Machine) arguments() []string {
	args := strings.Fields("-accel tcg -m 2G -nodefaults -display none -serial stdio -no-reboot")
	args = append(args, "-kernel", m.Kernel, "-initrd", m.Initramfs,
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check cryptomgr.notests name="+m.Name,
		"-drive", "format=raw,if=virtio,cache=unsafe,file="+m.Disk,
		"-rtc", "base="+time.Now().Add(m.ClockAhead).UTC().Format("2006-01-02T15:04:05"),
		"-nic", fmt.Sprintf("user,model=virtio-net-pci,ipv6=off,hostfwd=tcp:%s-:%d", m.address, servePort),
		"-nic", fmt.Sprintf("hubport,model=virtio-net-pci,hubid=0,mac=52:54:00:00:01:%02x", m.Name[0]))
	plug := func(id int, path, isServer string) {
		args = append(args, "-netdev", fmt.Sprintf("stream,id=s%d,server=%s,addr.type=unix,addr.path=%s", id, isServer, path),
			"-netdev", fmt.Sprintf("hubport,id=p%d,hubid=0,netdev=s%[1]d", id))
	}
	for i, path := range m.Sockets {
		plug(i+1, path, "on")
	}
	if m.Uplink != "" {
		plug(0, m.Uplink, "off")
	}
	return args
}

// PowerOff gives the machine no time to react.
func (m *Machine) PowerOff() {
	if m.qemu != nil {
		_ = m.qemu.Process.Kill() // it may have ended
		_ = m.qemu.Wait()
		m.qemu = nil
	}
}
