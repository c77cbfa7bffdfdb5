package main

import (
	"cmp"
	"runtime/debug"
)

// version is set for a release, with -ldflags "-X main.version=1.2.3".
var version string

// buildVersion falls back on what Go has noted of the checkout: its tag, or its commit.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}
