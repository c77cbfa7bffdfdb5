#!/usr/bin/env bash
# Runs three Apache Kafka brokers on free loopback ports. Every topic has three replicas, of which two must be in sync.
#
#   cluster.sh format DIR   prepare the brokers' folders, and print their addresses
#   cluster.sh run DIR N    become broker N, from 1 to 3; after a kill, run it again
set -euo pipefail
# shellcheck source=compose/real.sh
source "$(dirname "$0")/real.sh"

# Three brokers share the machine with what is being tested.
lean_java=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx384m -cp "$jars/*")

format() {
	need java default-jre-headless openjdk
	install_kafka
	local brokers controllers node job jobs=()
	brokers=$(free_ports)
	until controllers=$(free_ports) && ((controllers != brokers)); do :; done
	for node in 1 2 3; do
		cat >"$dir/kafka-$node.properties" <<-END
			process.roles=broker,controller
			node.id=$node
			controller.quorum.voters=1@127.0.0.1:$controllers,2@127.0.0.1:$((controllers + 1)),3@127.0.0.1:$((controllers + 2))
			listeners=PLAINTEXT://127.0.0.1:$((brokers + node - 1)),CONTROLLER://127.0.0.1:$((controllers + node - 1))
			controller.listener.names=CONTROLLER
			log.dirs=$dir/kafka-$node
			default.replication.factor=3
			min.insync.replicas=2
			offsets.topic.num.partitions=3
			transaction.state.log.num.partitions=3
			group.initial.rebalance.delay.ms=0
			auto.create.topics.enable=false
			log.cleaner.dedupe.buffer.size=8388608
			log.index.size.max.bytes=1048576
		END
		"${lean_java[@]}" kafka.tools.StorageTool format -t 4L6g3nShT-eMCtK--X86sw -c "$dir/kafka-$node.properties" \
			>"$dir/kafka-$node.log" 2>&1 &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do
		wait "$job" || fail "could not format Kafka's storage: see the logs in $dir"
	done
	echo "127.0.0.1:$brokers 127.0.0.1:$((brokers + 1)) 127.0.0.1:$((brokers + 2))"
}

run() { exec "${lean_java[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn kafka.Kafka "$dir/kafka-$1.properties"; }

[[ $# == 2 && $1 == format || $# == 3 && $1 == run ]] || fail "usage: cluster.sh format DIR | run DIR N"
mkdir -p "$2"
dir=$(cd "$2" && pwd)
"$1" "${3-}"
