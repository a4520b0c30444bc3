# Three nodes on one host. Clients on the host use localhost:19092, and those in this network use quoll-1:9092.
#
#   docker build --file deploy/docker/Dockerfile --tag quoll .
#   docker compose --file deploy/docker/compose.yaml up --wait

name: quoll

x-node: &node
  image: quoll
  pull_policy: never
  restart: unless-stopped
  # A node takes up to 10 s to hand its leaderships over and end.
  stop_grace_period: 15s
  healthcheck:
    test: [CMD, wget, --quiet, --no-proxy, --output-document=-, "http://127.0.0.1:9644/ready"]
    interval: 2s
    start_period: 60s
  # Docker blocks io_uring, so the nodes use the slower epoll. To let them have it:
  # security_opt: [seccomp=unconfined]
  # ulimits: {memlock: -1}

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@quoll-1:9093,2@quoll-2:9093,3@quoll-3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093,HOST://:9094
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_LOG_DIRS: /var/lib/kafka/data
  KAFKA_QUOLL_HTTP_LISTENER: 0.0.0.0:9644
  # Each node would otherwise take every core and a quarter of the memory.
  KAFKA_QUOLL_SHARDS: 2
  KAFKA_QUOLL_MEMORY_BYTES: 1073741824

services:
  quoll-1:
    <<: *node
    hostname: quoll-1
    ports: ["127.0.0.1:19092:9094", "127.0.0.1:19644:9644"]
    volumes: ["data-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://quoll-1:9092,HOST://localhost:19092

  quoll-2:
    <<: *node
    hostname: quoll-2
    ports: ["127.0.0.1:29092:9094", "127.0.0.1:29644:9644"]
    volumes: ["data-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://quoll-2:9092,HOST://localhost:29092

  quoll-3:
    <<: *node
    hostname: quoll-3
    ports: ["127.0.0.1:39092:9094", "127.0.0.1:39644:9644"]
    volumes: ["data-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://quoll-3:9092,HOST://localhost:39092

volumes:
  data-1:
  data-2:
  data-3:
