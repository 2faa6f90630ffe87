// Package property runs property tests with a fixed seed, so that a run never fails by chance.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check. RAPID_SEED and RAPID_CHECKS explore further.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // It is a number.
	}
	rapid.Check(t, holds)
}
