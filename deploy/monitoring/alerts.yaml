# Prometheus alert rules. They take each job whose name starts with quoll for one cluster.

groups:
  - name: quoll-cluster
    rules:
      - alert: QuollNodeUnreachable
        expr: up{job=~"quoll.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. See whether it runs, and its log."

      - alert: QuollClusterUnreachable
        expr: max by (job) (up{job=~"quoll.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped."

      - alert: QuollNodeNotReady
        expr: quoll_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs but serves no clients. Its log says what it waits for."

      - alert: QuollNodesCutOff
        expr: max by (job) (quoll_nodes - quoll_nodes_live) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} cannot reach {{ $value }} of the others. Run quoll cluster status."

      - alert: QuollControllerLeaderless
        expr: max by (job) (quoll_controller_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Topics of {{ $labels.job }} cannot be changed. Bring a majority of its voters back."

      # The least, since a node that is cut off sees no leaders while the others serve.
      - alert: QuollPartitionsLeaderless
        expr: min by (job) (quoll_partitions_leaderless and quoll_ready == 1) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} cannot be read or written. Bring their nodes back."

      - alert: QuollPartitionsUnderReplicated
        expr: sum by (job) (quoll_partitions_under_replicated) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} partitions of {{ $labels.job }} lack a copy.
            Stop no node: see operations.md, Restarting.

      - alert: QuollConsumersFallingBehind
        expr: >-
          sum by (job, group, topic) (quoll_consumer_lag_records) > 10000
          and sum by (job, group, topic) (deriv(quoll_consumer_lag_records[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} reads {{ $labels.topic }} more slowly than it is written."

  - name: quoll-node
    rules:
      - alert: QuollDiskFailed
        expr: quoll_disk_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has failed, and its replicas are down."

      - alert: QuollDiskStalled
        expr: quoll_disk_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A disk of {{ $labels.instance }} finishes no writes. See the kernel's log."

      # A node refuses producers below its reserve, which by default is a tenth at most.
      - alert: QuollDiskLow
        expr: quoll_disk_free_bytes / quoll_disk_size_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free."

      - alert: QuollDiskFillingUp
        expr: >-
          predict_linear(quoll_disk_free_bytes[1h], 4 * 3600) < 0
          and quoll_disk_free_bytes / quoll_disk_size_bytes < 0.4
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.dir }} on {{ $labels.instance }} will be full within 4 hours.
            Shorten retention, or see operations.md, Growing.

      - alert: QuollReplicasDamaged
        expr: quoll_replicas_damaged > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not repaired {{ $value }} damaged replicas. See recovery.md."

      - alert: QuollRepairedDamage
        expr: increase(quoll_repairs_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has repaired damaged data. Check its drives."

      - alert: QuollFlushesSlow
        expr: histogram_quantile(0.99, rate(quoll_journal_flush_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred flushes on {{ $labels.instance }} takes over 100 ms."

      - alert: QuollShardBusy
        expr: rate(quoll_shard_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Shard {{ $labels.shard }} of {{ $labels.instance }} is rarely idle.
            Add partitions, or nodes: see operations.md, Growing.

      - alert: QuollShardStalling
        expr: rate(quoll_shard_stalls_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} stalls often. See what else uses its core."
