package testkit

import (
	"crypto/sha256"
	"os"
	"testing"
)

const sampleVariable = "PROCSAFE_TEST_SAMPLE"

// Sample returns all the tools, unless PROCSAFE_TEST_SAMPLE or -short is set. Then it returns one, which that value, the
// test's name and the variant choose, so that a suite meets every tool in the time of one.
func Sample(t *testing.T, variant string, tools ...Tool) []Tool {
	seed := os.Getenv(sampleVariable)
	if seed == "" && !testing.Short() {
		return tools
	}
	digest := sha256.Sum256([]byte(seed + t.Name() + variant))
	return []Tool{tools[int(digest[0])%len(tools)]}
}

// Slow leaves a test out of go test -short, which is to take under a minute and need only git.
func Slow(t testing.TB) {
	if testing.Short() {
		t.Skip("left out by -short")
	}
}

// SkipInSample leaves a long campaign to the runs that are not a [Sample].
func SkipInSample(t *testing.T) {
	if Slow(t); os.Getenv(sampleVariable) != "" {
		t.Skip("run by make test-all")
	}
}
