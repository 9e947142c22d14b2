package backend

import (
	"time"

	"golang.org/x/sys/unix"
)

// bootTime errs on the early side. /proc/stat has it only to the second.
func bootTime() (time.Time, error) {
	now := time.Now()
	var sinceBoot unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot)
	return now.Add(-time.Duration(sinceBoot.Nano())), err
}
