package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// A child is one life of a process.
type child struct {
	*os.Process
	exited chan struct{}
	err    error // how it exited
}

// spawn starts a command, and appends its output to a file. If piped, a limit on its own files does not cut that short.
func spawn(cmd *exec.Cmd, logPath string, piped bool) (*child, error) {
	output, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	if cmd.Stdout = output; piped {
		cmd.Stdout = struct{ io.Writer }{output}
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	c := &child{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		c.err = cmd.Wait()
		_ = output.Close()
		close(c.exited)
	}()
	return c, nil
}

// signal fails only if the process has exited, which its owner learns from exited.
func (c *child) signal(s syscall.Signal) { _ = c.Signal(s) }

func (c *child) kill() {
	if c != nil {
		c.signal(syscall.SIGKILL)
		<-c.exited
	}
}
