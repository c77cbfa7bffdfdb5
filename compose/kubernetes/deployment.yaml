apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  # The pods share the shards. Their state is in Kafka, so they need no lasting volume and no stable name.
  replicas: 2
  # A pod with a new topology stands by, and takes over once the last old one has gone. It is not ready if it would be refused.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      # On SIGTERM, streamer commits, waits up to 15 s for ClickHouse, and hands its shards over.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamer
          image: streamer
          # A port alone would listen on loopback, which probes cannot reach.
          args: [run, /etc/streamer/orders.yaml, --listen, "0.0.0.0:9090", --json]
          env:
            - {name: STREAMER_KAFKA, value: "kafka:9092"}
            - {name: STREAMER_OTLP, value: "off"}
            - {name: STREAMER_STATE_DIR, value: /var/cache/streamer}
          # STREAMER_CLICKHOUSE, STREAMER_CONSOLE_TOKEN, and whatever the topology reads as ${NAME}.
          envFrom:
            - secretRef: {name: orders}
          ports:
            - {name: http, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          # Not /healthz: a feed waits outages out, and a restart would not help it.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: topology, mountPath: /etc/streamer, readOnly: true}
            - {name: state, mountPath: /var/cache/streamer}
      volumes:
        - name: topology
          configMap: {name: orders}
        # Takes the state that does not fit in memory, and outlasts a restart of the container. It is only a cache.
        # With a sizeLimit the pod would be evicted past it.
        - name: state
          emptyDir: {}
