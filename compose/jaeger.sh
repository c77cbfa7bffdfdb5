#!/usr/bin/env bash
# Prints the path of a Jaeger binary, which it builds into the user's cache folder the first time.
# This build has the query API but no web page; the image in docker-compose.yaml has both.
set -euo pipefail

version=v1.75.0 # the module's version; its cmd/jaeger is Jaeger 2.12
package=github.com/jaegertracing/jaeger/cmd/jaeger
if [[ $(uname) == Darwin ]]; then
	cache=$HOME/Library/Caches/streamer
else
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/streamer
fi
binary=$cache/jaeger-$version

if [[ ! -x $binary ]]; then
	echo "Building Jaeger into $binary (once; it takes minutes)" >&2
	mkdir -p "$cache"
	# A module of its own keeps Jaeger's dependencies out of ours.
	module=$(mktemp -d "$binary.XXXXXX")
	trap 'rm -rf "$module"' EXIT
	cd "$module"
	export CGO_ENABLED=0 GOWORK=off
	{ go mod init jaeger && go get -tool "$package@$version"; } >get.log 2>&1 || { tail -n 20 get.log >&2; exit 1; }
	# Without optimisation and debug data it compiles sooner, and tests send it few spans.
	go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o jaeger "$package"
	mv jaeger "$binary"
fi
echo "$binary"
