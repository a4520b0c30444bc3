# An image that stands in for apache/kafka. See docs/deploy.md.
#
#   docker build --file deploy/docker/Dockerfile --tag quoll .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim AS broker
# Health checks that were written for apache/kafka use its nc and wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 netcat-openbsd wget \
    && rm -rf /var/lib/apt/lists/*
# The user and folders of apache/kafka. A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 1000 appuser \
    && useradd --uid 1000 --gid appuser --create-home --shell /bin/bash appuser \
    && install -d -o appuser -g root -m 775 /etc/kafka /etc/kafka/secrets /mnt/shared/config /opt/kafka \
        /var/lib/kafka /var/lib/kafka/data /tmp/kafka-logs /tmp/kraft-combined-logs
COPY --from=build /source/target/release/quoll /usr/local/bin/quoll
COPY deploy/docker/run /etc/kafka/docker/run
USER 1000
VOLUME ["/etc/kafka/secrets", "/var/lib/kafka/data", "/mnt/shared/config"]
EXPOSE 9092
CMD ["/etc/kafka/docker/run"]

# With `--target with-kafka-tools`, for health checks and scripts that run /opt/kafka/bin/*.sh.
FROM broker AS with-kafka-tools
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/*
COPY --from=apache/kafka:4.0.2 --chown=appuser /opt/kafka /opt/kafka
USER 1000

# The last stage is the one that is built by default.
FROM broker
