package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// cpuTimes holds seconds, by the name of the process.
type cpuTimes map[string]float64

func cpuDuring(pids map[string]int, do func() error) (cpuTimes, error) {
	used := cpuTimes{}
	add := func(sign float64) error {
		for name, pid := range pids {
			process, err := procfs.NewProc(pid)
			if err != nil {
				return err
			}
			stat, err := process.Stat()
			if err != nil {
				return err
			}
			used[name] += sign * stat.CPUTime()
		}
		return nil
	}
	if err := add(-1); err != nil {
		return nil, err
	}
	if err := do(); err != nil {
		return nil, err
	}
	return used, add(1)
}

func (c cpuTimes) String() string {
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Compare(c[b], c[a]) }) {
		parts = append(parts, fmt.Sprintf("%s %.1f s", name, c[name]))
	}
	return strings.Join(parts, ", ")
}

// peakMiB is the most memory that a process has had resident.
func peakMiB(pid int) (int, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return int(status.VmHWM >> 20), err
}
