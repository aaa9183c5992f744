#!/usr/bin/env bash
# A single-node Apache Kafka (KRaft) on loopback, for tests. Needs Java 17 or later, mvn, openssl and python3.
#
#   kafka.sh start DIR     make a broker in DIR, or bring back the one that is there, with its ports and data
#   kafka.sh stop DIR
#   kafka.sh restart DIR
#
# DIR/brokers is the plaintext address. DIR/brokers-tls takes SASL_SSL with SCRAM-SHA-512: see DIR/ca.crt, DIR/user
# and DIR/password. Topics are created on first use, with 4 partitions. The broker logs to DIR/kafka.log.
set -euo pipefail

version=4.1.1
cache=${FORESHADOW_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/foreshadow-ci}
jars=$cache/kafka-$version
java=(java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true
    -Dorg.slf4j.simpleLogger.showDateTime=true -cp "$jars/*")

fail() {
    echo "kafka.sh: $*" >&2
    exit 2
}

# Shows a command's output only when it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "$1 failed:"$'\n'"$(tail -n 30 <<<"$output")"
}

fetch_jars() {
    [[ -d $jars ]] && return
    mkdir -p "$cache"
    local work
    work=$(mktemp -d "$jars.XXXXXX")
    cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>foreshadow</groupId><artifactId>broker</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
    MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" quietly mvn --batch-mode --file "$work/pom.xml" \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory=jars
    [[ -d $jars ]] || mv "$work/jars" "$jars"
    rm -r "$work"
}

make_credentials() {
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30)
    quietly "${new[@]}" -subj /CN=test-ca -keyout "$dir/ca.key" -out "$dir/ca.crt"
    quietly "${new[@]}" -subj /CN=127.0.0.1 -keyout "$dir/broker.key" -out "$dir/broker.crt" \
        -CA "$dir/ca.crt" -CAkey "$dir/ca.key" \
        -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost
    cat "$dir/broker.key" "$dir/broker.crt" >"$dir/broker.pem"
    rm "$dir/ca.key" "$dir/broker.key" "$dir/broker.crt"
    printf foreshadow >"$dir/user"
    printf %s "$(openssl rand -hex 16)" >"$dir/password"
}

free_ports() {
    python3 -c 'import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in sockets))'
}

create() {
    local plain tls controller
    umask 077
    make_credentials
    read -r plain tls controller < <(free_ports)
    echo "127.0.0.1:$plain" >"$dir/brokers"
    echo "127.0.0.1:$tls" >"$dir/brokers-tls"
    cat >"$dir/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
log.dirs=$dir/data
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://127.0.0.1:$plain,SASL_SSL://127.0.0.1:$tls,CONTROLLER://127.0.0.1:$controller
advertised.listeners=PLAINTEXT://127.0.0.1:$plain,SASL_SSL://127.0.0.1:$tls
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location=$dir/broker.pem
listener.name.sasl_ssl.sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_$(<"$dir/user")="$(<"$dir/password")";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
auto.create.topics.enable=true
num.partitions=4
socket.send.buffer.bytes=-1
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
PROPERTIES
    quietly "${java[@]}" kafka.tools.StorageTool format --config "$dir/server.properties" \
        --cluster-id "A$(openssl rand -hex 10)A" \
        --add-scram "SCRAM-SHA-512=[name=$(<"$dir/user"),password=$(<"$dir/password")]"
}

# The recorded pid counts only while it is this folder's broker: pids are reused.
is_running() {
    [[ -f $dir/pid && $(ps -ww -o args= -p "$(<"$dir/pid")") == *"kafka.Kafka $dir/server.properties" ]]
}

start() {
    is_running && return
    fetch_jars
    [[ -f $dir/data/meta.properties ]] || create
    [[ -f $dir/kafka.log ]] && mv "$dir/kafka.log" "$dir/kafka.previous.log"
    : >"$dir/kafka.log"
    nohup "${java[@]}" kafka.Kafka "$dir/server.properties" </dev/null >>"$dir/kafka.log" 2>&1 &
    local pid=$! deadline=$((SECONDS + 120))
    echo "$pid" >"$dir/pid"
    until grep -q 'Kafka Server started' "$dir/kafka.log"; do
        if ((SECONDS > deadline)) || ! kill -0 "$pid" 2>/dev/null; then
            stop
            fail "the broker did not start:"$'\n'"$(tail -n 30 "$dir/kafka.log")"
        fi
        sleep 0.2
    done
}

stop() {
    local deadline=$((SECONDS + 30))
    if is_running; then
        kill "$(<"$dir/pid")"
    fi
    while is_running; do
        if ((SECONDS > deadline)); then
            kill -KILL "$(<"$dir/pid")" || true
        fi
        sleep 0.2
    done
    rm -f "$dir/pid"
}

[[ $# == 2 && $1 =~ ^(start|stop|restart)$ ]] || fail "usage: kafka.sh start|stop|restart DIR"
[[ $1 == start ]] && mkdir -p "$2"
[[ -d $2 ]] || fail "$2 is not a folder"
dir=$(cd "$2" && pwd -P)
[[ $1 == start ]] || stop
[[ $1 == stop ]] || start
