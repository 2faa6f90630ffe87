//go:build !linux

package localcluster

import "syscall"

// tiedToParent leaves the child in this process group, so that Ctrl-C reaches it.
func tiedToParent() *syscall.SysProcAttr { return nil }
