#!/usr/bin/env bash
# Prints the licences of all that is compiled or embedded into streamer, on any system that it is released for.
# It fails if a module has none.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0 LC_ALL=C

heading() { printf '\n%s\n%s\n%s\n' "$rule" "$1" "$rule"; }
rule=$(printf '=%.0s' {1..80})

# Prints the notices in a module's folder and in each folder on the way to the packages that are used.
notices() {
	local root=$1 dir
	while read -r dir; do
		while ((${#dir} >= ${#root})); do
			echo "$dir"
			dir=${dir%/*}
		done
	done | sort -u | while read -r dir; do
		find "$dir" -maxdepth 1 -type f ! -name '*.go' \
			\( -iname '*licen[sc]e*' -o -iname 'notice*' -o -iname 'copying*' -o -iname 'patents*' \) | sort
	done | while read -r file; do
		printf '\n--- %s\n\n' "${file#"$root"/}"
		cat "$file"
	done
}

packages=$(for os in linux darwin; do
	for arch in amd64 arm64; do
		GOOS=$os GOARCH=$arch go list -deps -f \
			'{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' ./cmd/streamer
	done
done | sort -u)

echo "streamer contains the software below. Each module's source is at the address that its name gives, unchanged."

heading "Go $(go env GOVERSION)"
go env GOROOT | notices "$(go env GOROOT)"

heading "dagre (the npm package @dagrejs/dagre), with graphlib"
echo internal/console/graph/dagre | notices internal/console/graph/dagre

cut -d'|' -f1,2 <<<"$packages" | uniq | while IFS='|' read -r module root; do
	text=$(awk -F'|' -v module="$module" '$1 == module {print $3}' <<<"$packages" | notices "$root")
	if [[ -z $text ]]; then
		echo "$module has no licence file" >&2
		exit 1
	fi
	heading "$module"
	echo "$text"
done

heading "Files that streamer embeds"
go list -deps -f '{{if and .Module .Module.Main}}{{range .EmbedFiles}}{{println (print $.Dir "/" .)}}{{end}}{{end}}' ./cmd/streamer |
	sed 's|/[^/]*$||' | notices "$(go list -m -f '{{.Dir}}')"
