package compat

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/canary-revert/revert/internal/metrics"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/revert"
)

var (
	completedCommand = regexp.MustCompile(`(?m)^([a-z-]+)\t`)
	flagInHelp       = regexp.MustCompile(`(?m)^(?:  (-\w), | {6})(--[\w-]+)`)
	describedMetric  = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*)\}\}$`)

	triedValues = []string{"true", "false", "yes", "no", "1", "0", "90s", "auto", "promoted", "latest", "hold", "preserve", "release"}
)

// flags asks the program for its commands, and each command for its help.
func flags(t *testing.T, binary string) (names []string) {
	for _, command := range completedCommand.FindAllStringSubmatch(run(t, "", binary, "__complete", ""), -1) {
		for _, flag := range flagInHelp.FindAllStringSubmatch(run(t, "", binary, command[1], "--help"), -1) {
			names = append(names, fmt.Sprintf("flag %s %s", command[1], flag[2]))
			if shorthand := flag[1]; shorthand != "" {
				names = append(names, fmt.Sprintf("flag %s %s as %s", command[1], flag[2], shorthand))
			}
		}
	}
	return names
}

// annotationValues returns the values that each declared annotation takes without a warning.
func annotationValues(declared []string) (names []string) {
	for _, name := range declared {
		key, steers := strings.CutPrefix(name, "annotation ")
		if !steers || !strings.HasPrefix(key, "canary-revert.io/") {
			continue
		}
		for _, value := range triedValues {
			if len(policy.Parse(map[string]string{key: value}, nil, policy.Defaults{}).Warnings) == 0 {
				names = append(names, name+"="+value)
			}
		}
	}
	return names
}

func steps() (names []string) {
	for _, step := range revert.New(fake.NewFakeClient(), revert.DefaultOptions()).Steps() {
		names = append(names, "step "+step)
	}
	return names
}

func metricNames(t *testing.T) (names []string) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		metrics.New().Describe(descriptions)
	}()
	for description := range descriptions {
		metric := describedMetric.FindStringSubmatch(description.String())
		require.NotNil(t, metric, "cannot read %s", description)
		names = append(names, "metric "+metric[1])
		for label := range strings.FieldsFuncSeq(metric[2], func(r rune) bool { return r == ',' }) {
			names = append(names, fmt.Sprintf("metric %s{%s}", metric[1], label))
		}
	}
	return names
}
