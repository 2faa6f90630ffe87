package localcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These ports lie below those that the kernel picks. One that it picks may go to another socket before a slow program has bound it.
const firstPort, portCount = 10000, 20000

var (
	// portOffset keeps apart the test processes that share a machine.
	portOffset = rand.IntN(portCount)
	portsTried atomic.Int32
)

// FreePorts returns n loopback ports that nothing listens on, and that no recent call has returned.
func FreePorts(n int) ([]int, error) {
	var ports []int
	for failures := 0; len(ports) < n; {
		port := firstPort + (portOffset+int(portsTried.Add(1)))%portCount
		listener, err := net.Listen("tcp", Loopback(port))
		if err != nil {
			if failures++; failures == portCount {
				return nil, fmt.Errorf("find a free port: %w", err)
			}
			continue
		}
		if err := listener.Close(); err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}
