#!/usr/bin/env bash
# Runs one Apache Kafka broker with TLS, logins and ACLs on free loopback ports, for tests.
#
#   secure.sh start DIR   start it, keeping its certificates, data and log in DIR, and write DIR/env
#   secure.sh stop DIR    stop it
#
# DIR/listeners names the address of each listener:
#   OPEN    plain text, as a superuser
#   TLS     TLS alone, as a superuser
#   MUTUAL  TLS with DIR/client.pem and DIR/client.key, as User:CN=client
#   SASL    TLS with PLAIN (user plain, password plain-secret), SCRAM or OAUTHBEARER (unsigned tokens).
#           A login lasts 5 seconds.
set -euo pipefail

# shellcheck source=compose/real.sh
source "$(dirname "$0")/real.sh"

# certify NAME [OPTION...] makes a key and its certificate.
certify() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30 -subj "/CN=$1" \
		-keyout "$dir/$1.key" -out "$dir/$1.pem" "${@:2}" 2>"$dir/openssl.log" || fail "openssl failed: see $dir/openssl.log"
}

start() {
	need java default-jre-headless openjdk
	need openssl openssl openssl
	if running kafka; then fail "already running: use 'secure.sh stop $dir' first"; fi
	install_kafka

	local signed=(-CA "$dir/ca.pem" -CAkey "$dir/ca.key" -addext basicConstraints=CA:FALSE)
	certify ca
	certify server "${signed[@]}" -addext subjectAltName=IP:127.0.0.1
	certify client "${signed[@]}"
	cat "$dir/server.key" "$dir/server.pem" >"$dir/keystore.pem"

	local port more listeners logins=org.apache.kafka.common.security
	port=$(free_ports)
	until more=$(free_ports) && ((more != port)); do :; done
	listeners=OPEN://127.0.0.1:$port,TLS://127.0.0.1:$((port + 1)),MUTUAL://127.0.0.1:$((port + 2)),SASL://127.0.0.1:$more
	cat >"$dir/kafka.properties" <<-END
		process.roles=broker,controller
		node.id=1
		controller.quorum.voters=1@127.0.0.1:$((more + 1))
		listeners=$listeners,CONTROLLER://127.0.0.1:$((more + 1))
		listener.security.protocol.map=OPEN:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL,CONTROLLER:PLAINTEXT
		controller.listener.names=CONTROLLER
		inter.broker.listener.name=OPEN
		log.dirs=$dir/kafka
		offsets.topic.replication.factor=1
		offsets.topic.num.partitions=1
		transaction.state.log.replication.factor=1
		transaction.state.log.min.isr=1
		transaction.state.log.num.partitions=1
		group.initial.rebalance.delay.ms=0
		auto.create.topics.enable=false
		num.io.threads=2
		log.cleaner.dedupe.buffer.size=8388608

		authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
		super.users=User:ANONYMOUS
		ssl.keystore.type=PEM
		ssl.keystore.location=$dir/keystore.pem
		ssl.truststore.type=PEM
		ssl.truststore.location=$dir/ca.pem
		listener.name.mutual.ssl.client.auth=required
		connections.max.reauth.ms=5000
		sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
		listener.name.sasl.plain.sasl.jaas.config=$logins.plain.PlainLoginModule required user_plain="plain-secret";
		listener.name.sasl.scram-sha-256.sasl.jaas.config=$logins.scram.ScramLoginModule required;
		listener.name.sasl.scram-sha-512.sasl.jaas.config=$logins.scram.ScramLoginModule required;
		listener.name.sasl.oauthbearer.sasl.jaas.config=$logins.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
	END
	local java=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx384m -cp "$jars/*")
	"${java[@]}" kafka.tools.StorageTool format --ignore-formatted \
		-t 4L6g3nShT-eMCtK--X86sw -c "$dir/kafka.properties" >"$dir/kafka.log" 2>&1 ||
		fail "could not format Kafka's storage: see $dir/kafka.log"
	"${java[@]}" kafka.Kafka "$dir/kafka.properties" </dev/null >"$dir/kafka.log" 2>&1 &
	echo $! >"$dir/kafka.pid"

	await kafka 'Kafka Server started'
	echo "$listeners" >"$dir/listeners"
	echo "STREAMER_TEST_SECURE=$dir" >"$dir/env"
}

[[ $# == 2 && $1 =~ ^(start|stop)$ ]] || fail "usage: secure.sh start|stop DIR"
mkdir -p "$2"
dir=$(cd "$2" && pwd)
"$1"
