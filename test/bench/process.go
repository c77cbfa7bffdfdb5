package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

// A cpuMeter counts the CPU time of a running process, through Linux's /proc.
type cpuMeter struct {
	pid   int
	start time.Duration
	err   error
}

func startMeter(pid int) cpuMeter {
	start, err := cpuTime(pid)
	return cpuMeter{pid, start, err}
}

func (m cpuMeter) read() (time.Duration, error) {
	now, err := cpuTime(m.pid)
	return now - m.start, errors.Join(m.err, err)
}

func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// After the name in brackets come 11 other fields, then user and system time in ticks of 10 ms.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond, errors.Join(userErr, systemErr)
}

// peakMemory returns the most bytes that a running process has had resident.
func peakMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, err = fmt.Sscan(peak, &kilobytes)
	return kilobytes << 10, err
}

// forgetOwnPeak is for before starting a child, whose peak memory Linux counts from its parent's.
func forgetOwnPeak() error {
	debug.FreeOSMemory()
	return forgetPeak(os.Getpid())
}

func forgetPeak(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}
