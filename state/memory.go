package state

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Memory is how much some stores may keep in memory together. It is safe for concurrent use.
type Memory struct {
	limit        int64
	used, stores atomic.Int64
}

// NewMemory returns a budget of so many bytes.
func NewMemory(limit int64) *Memory { return &Memory{limit: limit} }

// Used returns how many bytes the stores have in memory.
func (m *Memory) Used() int64 { return m.used.Load() }

func (m *Memory) share() int64 { return m.limit / max(m.stores.Load(), 1) }

const (
	// otherMemory is what a process needs beside its state.
	otherMemory = 512 << 20
	// unknownMemory stands for that of a machine which does not tell.
	unknownMemory = 16 << 30
)

// DefaultMemory returns how much state this process can well keep in memory.
var DefaultMemory = sync.OnceValue(func() int64 { return defaultMemory(os.DirFS("/")) })

// defaultMemory leaves room for half as much again and the garbage collector, and outside a container for other programs.
func defaultMemory(root fs.FS) int64 {
	machine := int64(unknownMemory)
	info, _ := fs.ReadFile(root, "proc/meminfo")
	if fields := strings.Fields(string(info)); len(fields) > 1 && fields[0] == "MemTotal:" {
		if kilobytes, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			machine = kilobytes << 10
		}
	}
	if limit := containerLimit(root); limit < machine {
		return max((limit-otherMemory)/2, limit/8)
	}
	return machine / 4
}

// containerLimit returns the least memory limit of the process's control group and those above it.
func containerLimit(root fs.FS) int64 {
	least := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group, more := path.Join("/", group), file != ""; more; group, more = path.Dir(group), group != "/" {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				least = min(least, limit)
			}
		}
	}
	return least
}
