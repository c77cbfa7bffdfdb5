#!/usr/bin/env bash
# Runs a PostgreSQL that can be crashed and started again. Its user streamer needs no password.
#
#   postgres.sh format DIR     set up its storage
#   postgres.sh run DIR PORT   become the server, on a loopback port
set -euo pipefail

PATH=$PATH:$(printf '%s:' /usr/lib/postgresql/*/bin)/bin
dir=$2
unprivileged=(env)
((EUID != 0)) || unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups) # PostgreSQL refuses to run as root
cd "$dir"

if [[ $1 == format ]]; then
	mkdir -m 700 postgres
	((EUID != 0)) || { chmod o+x . && chown nobody postgres; }
	exec "${unprivileged[@]}" initdb --no-sync -D postgres -U streamer -A trust -E UTF8 --locale C
fi
exec "${unprivileged[@]}" postgres -D postgres -h 127.0.0.1 -p "$3" -k '' -F -N 300
