package localcluster

import "syscall"

// tiedToParent has the kernel kill the child if this process dies without calling Stop.
// A process group of its own keeps Ctrl-C from ending etcd before its clients.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
