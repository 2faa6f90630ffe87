package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

var defaults = Defaults{Timeout: 10 * time.Minute, Drain: 5 * time.Second}

func prefixed(pairs ...string) map[string]string {
	annotations := map[string]string{"example.com/other": "ignored"}
	for i := 0; i < len(pairs); i += 2 {
		annotations[v1alpha1.Prefix+pairs[i]] = pairs[i+1]
	}
	return annotations
}

func defaultsWith(edit func(*Policy)) Policy {
	policy := Policy{Strategy: AnyStrategy, MaxSurge: defaultMaxSurge, Revision: Auto, OnTimeout: Wait, Timeout: defaults.Timeout, Drain: defaults.Drain}
	edit(&policy)
	return policy
}

func TestAcceptedForms(t *testing.T) {
	for _, c := range []struct {
		key, value string
		want       func(*Policy)
	}{
		{"enabled", " No\n", func(p *Policy) { p.Enabled = new(false) }},
		{"enabled", "1", func(p *Policy) { p.Enabled = new(true) }},
		{"preserve", "YES", func(p *Policy) { p.Preserve = true }},
		{"preserve", "0", func(*Policy) {}},
		{"revision", " Latest ", func(p *Policy) { p.Revision = Latest }},
		{"on-timeout", "RELEASE", func(p *Policy) { p.OnTimeout = GiveUp }},
		{"timeout", "90", func(p *Policy) { p.Timeout = 90 * time.Second }},
		{"timeout", "1H30M", func(p *Policy) { p.Timeout = 90 * time.Minute }},
		{"strategy", "Side-By-Side", func(p *Policy) { p.Strategy = SideBySide }},
		{"max-surge", "3", func(p *Policy) { p.MaxSurge = intstr.FromInt32(3) }},
		{"max-unavailable", " 10% ", func(p *Policy) { p.MaxUnavailable = intstr.FromString("10%") }},
		{"drain", "0", func(p *Policy) { p.Drain = 0 }},
		{"drain", "2.5", func(p *Policy) { p.Drain = 2500 * time.Millisecond }},
	} {
		assert.Equal(t, defaultsWith(c.want), Parse(prefixed(c.key, c.value), nil, defaults), "%s=%q", c.key, c.value)
	}
}

func TestBadInputIsNamedAndSafe(t *testing.T) {
	unchanged := func(*Policy) {}
	for _, c := range []struct {
		pairs    []string
		accepted string
		want     func(*Policy)
	}{
		{[]string{"enabled", "flase"}, "true, false", func(p *Policy) { p.Enabled = new(true) }},
		{[]string{"preserve", ""}, "true, false", unchanged},
		{[]string{"revision", "newest"}, "auto, promoted or latest", unchanged},
		{[]string{"on-timeout", "force"}, "hold, preserve or release", unchanged},
		{[]string{"strategy", "recreate"}, "auto, side-by-side or rolling", unchanged},
		{[]string{"max-surge", "-1"}, PodCounts, unchanged},
		{[]string{"max-surge", "1.5"}, PodCounts, unchanged},
		{[]string{"max-unavailable", "101%"}, PodCounts, unchanged},
		{[]string{"max-unavailable", "%"}, PodCounts, unchanged},
		{[]string{"drain", "-5s"}, "bare seconds", unchanged},
		{[]string{"drain", "NaN"}, "bare seconds", unchanged},
		{[]string{"drain", "99999999999999999999"}, "bare seconds", unchanged},
		{[]string{"timeout", "0", "on-timeout", "release"}, "above zero", unchanged},
		{[]string{"timeout", "2 days", "on-timeout", "release"}, "on-timeout=hold", unchanged},
		{[]string{"Preserve", "true"}, "enabled, revision, preserve", unchanged},
	} {
		got := Parse(prefixed(c.pairs...), nil, defaults)
		require.Len(t, got.Warnings, 1, c.pairs)
		assert.Contains(t, got.Warnings[0].Message, v1alpha1.Prefix+c.pairs[0]+`="`+c.pairs[1]+`"`)
		assert.Contains(t, got.Warnings[0].Message, c.accepted)
		got.Warnings = nil
		assert.Equal(t, defaultsWith(c.want), got, c.pairs)
	}
}

func TestTargetMaySetOnlyTheRevision(t *testing.T) {
	target := prefixed("revision", "latest", "preserve", "true", "handed-back", "{}")
	assert.Equal(t, defaultsWith(func(p *Policy) { p.Revision = Latest }), Parse(nil, target, defaults))
	assert.Equal(t, Promoted, Parse(prefixed("revision", "promoted"), target, defaults).Revision)
	assert.Equal(t, Auto, Parse(prefixed("revision", "promotde"), target, defaults).Revision)
}
