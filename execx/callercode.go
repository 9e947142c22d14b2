package execx

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
)

// callSafely runs code of the caller's, such as a writer or the Logger. A panic
// there would end the goroutine that stops the run, or the whole process, and leave
// the tool running. So the run is stopped first, and Wait raises the panic again.
func (p *Process) callSafely(code func()) {
	defer func() {
		value := recover()
		if bug, ok := value.(runtime.Error); ok {
			value = fmt.Errorf("%w\n\n%s", bug, debug.Stack()) // it would not say where
		}
		if value != nil {
			p.panicked.CompareAndSwap(nil, &value)
			p.Stop()
		}
	}()
	code()
}

// raisePanic raises the first panic that callSafely has caught, once.
func (p *Process) raisePanic() {
	if value := p.panicked.Swap(nil); value != nil {
		panic(*value)
	}
}

func (p *Process) log(level slog.Level, message string, attrs ...slog.Attr) {
	if logger := p.opts.Logger; logger != nil {
		p.callSafely(func() {
			logger.LogAttrs(context.Background(), level, message, append([]slog.Attr{slog.Int("pid", p.pid)}, attrs...)...)
		})
	}
}
