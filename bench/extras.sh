#!/usr/bin/env bash
# Times what has no peer in Flink: bench/extras.sh DIR, while `go run ./bench -keep DIR -serve` is up.
# Prints the seconds, CPU seconds and peak memory of each run. Needs GNU time and curl.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$(realpath "$1") runs=${RUNS:-3}
set -a
# shellcheck source=/dev/null
. "$dir/streamer.env"
server=${STREAMER_CLICKHOUSE%/*} RUN=extras$$
set +a

sql() { curl -sS --fail-with-body "$server/?database=${2:-default}" --data-binary "$1"; }
timed() { command time -f "$1: %e s, %U + %S s of CPU, %M KB" "${@:2}" >/dev/null; }

fresh() {
	sql "DROP DATABASE IF EXISTS extras SYNC"
	sql "CREATE DATABASE extras"
	STREAMER_CLICKHOUSE=$server/extras
	bin/streamer reset "$1" --yes >/dev/null
}

feed=bench/topologies/feed.yaml
for _ in $(seq "$runs"); do
	fresh $feed
	timed "first run" bin/streamer run $feed --until-end 2> >(tail -1)
	timed "replay of all" bin/streamer replay $feed --from earliest 2> >(tail -1)
	timed "rebuild" bin/streamer replay $feed --rebuild 2> >(tail -1)
done

[[ -f $dir/orders.csv ]] || sql "SELECT * FROM orders FORMAT CSVWithNames SETTINGS format_csv_null_representation = ''" >"$dir/orders.csv"
echo "$(du -m "$dir/orders.csv" | cut -f1) MB of CSV"
export CSV=$dir/orders.csv
for _ in $(seq "$runs"); do
	fresh bench/topologies/csv.yaml
	timed "CSV by streamer" bin/streamer run bench/topologies/csv.yaml 2> >(tail -1)
	sql "SELECT count() FROM extras.orders"
	sql "TRUNCATE TABLE extras.orders"
	timed "CSV by ClickHouse" curl -sS --fail-with-body -X POST -T - "$server/?async_insert=0&query=INSERT+INTO+extras.orders+FORMAT+CSVWithNames" <"$CSV"
	sql "SELECT count() FROM extras.orders"
done
fresh bench/topologies/csv.yaml
