package state

import (
	"os"

	"golang.org/x/sys/unix"
)

// willRead has no error to return, as it is only advice.
func willRead(file *os.File, offset, size int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, size, unix.FADV_WILLNEED)
}
