package embedded

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// allAccess is every right of Landlock's second version, the first that lets a file move between folders.
	allAccess  = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1
	readAccess = unix.LANDLOCK_ACCESS_FS_READ_FILE
)

// systemFiles are what ClickHouse sizes itself by, and finds localhost in.
var systemFiles = []string{
	"/etc/hosts",
	"/proc/meminfo", "/proc/self/maps", "/proc/self/statm", "/proc/self/cgroup", "/sys/fs/cgroup", "/sys/devices/system/cpu", "/dev/urandom",
}

// confine has the kernel keep this thread, and all that it starts, to ClickHouse's own folder. Grants cannot do that
// alone: the library lets the function file, some engines and some settings name any path.
// On a kernel without Landlock, or before 5.19, it does nothing.
func confine(spec childSpec) error {
	runtime.LockOSThread()
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: allAccess}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return nil
	}
	defer unix.Close(int(rules))
	err := errors.Join(allow(rules, spec.Dir, allAccess&^unix.LANDLOCK_ACCESS_FS_EXECUTE), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	for _, path := range systemFiles {
		_ = allow(rules, path, readAccess) // each system has only some of them
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0); errno != 0 {
		return errors.Join(err, errno)
	}
	return err
}

func allow(rules uintptr, path string, access uint64) error {
	file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(file)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(file)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("%s: %w", path, errno)
	}
	return nil
}
