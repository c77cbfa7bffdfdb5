#!/usr/bin/env bash
# Writes what ships beside the binary into a folder: the completion scripts and the licence notices.
set -euo pipefail
mkdir -p "${1:?usage: release/extras.sh FOLDER}/completions"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

go run -trimpath ./cmd/streamer completion bash >"$out/completions/streamer.bash"
go run -trimpath ./cmd/streamer completion zsh >"$out/completions/_streamer"
go run -trimpath ./cmd/streamer completion fish >"$out/completions/streamer.fish"
release/notices.sh >"$out/THIRD_PARTY_NOTICES.txt"
