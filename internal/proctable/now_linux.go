package proctable

import "golang.org/x/sys/unix"

// Now returns the present on the clock of [Process.Start]. It is never 0.
func Now() Ticks {
	const tick = 10_000_000 // nanoseconds
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Linux has had it since 2.6.39
	return max(1, Ticks(now.Nano()/tick))
}
