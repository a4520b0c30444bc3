# Three nodes, which clients in the cluster reach at quoll:9092. Needs Kubernetes 1.28. See docs/deploy.md.

apiVersion: v1
kind: Service
metadata:
  name: quoll
spec:
  selector:
    app.kubernetes.io/name: quoll
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
---
apiVersion: v1
kind: Service
metadata:
  name: quoll-nodes
spec:
  clusterIP: None
  # No node is ready until it has found the others by name.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: quoll
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
    - {name: controller, port: 9093, targetPort: controller}
    - {name: http, port: 9644, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quoll
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quoll
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quoll
spec:
  serviceName: quoll-nodes
  replicas: 3
  # One at a time, the first pod would wait for the others for ever. Updates still go one by one.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: quoll
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quoll
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: quoll
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        # This usually blocks io_uring, so that the nodes use the slower epoll.
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: quoll
          # Put the name here under which you have pushed the image.
          image: quoll
          imagePullPolicy: IfNotPresent
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: KAFKA_NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: DOMAIN
              value: quoll-nodes.$(NAMESPACE).svc
            - name: ADDRESS
              value: quoll-$(KAFKA_NODE_ID).$(DOMAIN)
            - name: KAFKA_PROCESS_ROLES
              value: broker,controller
            # Unlike a list of voters, this also suits the pods that a higher `replicas` adds.
            - name: KAFKA_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS
              value: quoll-0.$(DOMAIN):9093,quoll-1.$(DOMAIN):9093,quoll-2.$(DOMAIN):9093
            - name: KAFKA_CONTROLLER_LISTENER_NAMES
              value: CONTROLLER
            - name: KAFKA_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://$(ADDRESS):9092,CONTROLLER://$(ADDRESS):9093
            - name: KAFKA_DEFAULT_REPLICATION_FACTOR
              value: "3"
            - name: KAFKA_LOG_DIRS
              value: /var/lib/kafka/data
            - name: KAFKA_QUOLL_HTTP_LISTENER
              value: 0.0.0.0:9644
            # Three quarters of the limit below.
            - name: KAFKA_QUOLL_MEMORY_BYTES
              value: "3221225472"
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 9644}
          # A node starts a shard for each CPU of its limit.
          resources:
            limits: {cpu: "2", memory: 4Gi}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            # Gives a restarted node 30 s to catch up before the next is stopped. Evictions ignore minReadySeconds, and
            # so do updates of Parallel pods in many releases.
            successThreshold: 16
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
