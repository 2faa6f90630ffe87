package policy

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Strategy says how the traffic gets from the primary to the target.
type Strategy string

// The values of the strategy annotation.
const (
	AnyStrategy Strategy = "auto"
	SideBySide  Strategy = "side-by-side"
	Rolling     Strategy = "rolling"
)

// Strategies lists them all.
var Strategies = []Strategy{AnyStrategy, SideBySide, Rolling}

// PodCounts says what ParsePods takes.
const PodCounts = "a count such as 2, or a percentage up to 100%"

var defaultMaxSurge = intstr.FromString("25%")

// ParsePods reads a value of max-surge or max-unavailable.
func ParsePods(value string) (pods intstr.IntOrString, ok bool) {
	digits, percentage := strings.CutSuffix(value, "%")
	number, err := strconv.ParseUint(digits, 10, 16)
	if percentage {
		return intstr.FromString(value), err == nil && number <= 100
	}
	return intstr.FromInt32(int32(number)), err == nil
}

// Surge is how many pods may exist beyond a size while a hand-back rolls. It rounds up, as on a Deployment.
func (p Policy) Surge(size int32) int32 { return Scaled(p.MaxSurge, size, true) }

// Unavailable is how many pods of a size may be missing meanwhile. It rounds down, as on a Deployment.
func (p Policy) Unavailable(size int32) int32 {
	return min(size, Scaled(p.MaxUnavailable, size, false))
}

// Scaled turns a count or a percentage of size into pods.
func Scaled(amount intstr.IntOrString, size int32, roundUp bool) int32 {
	pods, _ := intstr.GetScaledValueFromIntOrPercent(&amount, int(size), roundUp) // It was validated when it was read.
	return int32(pods)
}
