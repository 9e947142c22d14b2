package testkit

import (
	"crypto/sha256"
	"os"
	"testing"
)

// Sample returns all the tools, unless PROCSAFE_TEST_SAMPLE is set. Then it returns one, which that value, the
// test's name and the variant choose, so that a suite meets every tool in the time of one.
func Sample(t *testing.T, variant string, tools ...Tool) []Tool {
	seed := os.Getenv("PROCSAFE_TEST_SAMPLE")
	if seed == "" {
		return tools
	}
	digest := sha256.Sum256([]byte(seed + t.Name() + variant))
	return []Tool{tools[int(digest[0])%len(tools)]}
}
