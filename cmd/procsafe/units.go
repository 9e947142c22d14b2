package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A byteSize is a number of bytes, which people read and write with a unit.
type byteSize int64

const unitPrefixes = "KMGT"

var sizePattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *(?:([KMGT])(I?))?B?$`)

// parseLimit reads the most that the cache may hold, as Kubernetes does: 1G and 1GB are 10^9, 1Gi and 1GiB
// are 2^30. It never returns 0, which to the library is no limit.
func parseLimit(text string) (int64, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil {
		return 0, errors.New("write a size such as 500MB or 1.5GiB")
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	if prefix, base := parts[2], 1000.0; prefix != "" {
		if parts[3] != "" {
			base = 1024
		}
		size *= math.Pow(base, float64(1+strings.Index(unitPrefixes, prefix)))
	}
	if err != nil || size >= math.MaxInt64 {
		return 0, errors.New("the size is too large; leave it out for no limit")
	}
	return max(int64(math.Ceil(size)), 1), nil
}

func (s byteSize) String() string {
	size, text := float64(s), fmt.Sprintf("%d B", s)
	for _, prefix := range unitPrefixes {
		if size /= 1024; size >= 1 {
			text = fmt.Sprintf("%.1f %ciB", size, prefix)
		}
	}
	return text
}

// durationFlag defines a flag for a positive duration. Zero would mean the
// library's default, which is not what a person who types it expects.
func durationFlag(flags *flag.FlagSet, into *time.Duration, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		if *into, err = time.ParseDuration(strings.TrimSpace(text)); err != nil || *into <= 0 {
			return errors.New("write a positive duration such as 90s, 15m or 720h")
		}
		return nil
	})
}
