//go:build !linux

package state

import "os"

func willRead(*os.File, int64, int64) {}
