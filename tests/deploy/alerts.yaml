# For `promtool test rules`. A series has a value for each minute, and a check without exp_alerts expects silence.

rule_files: [../../deploy/monitoring/alerts.yaml]

tests:
  - name: one node goes down, then the other; other jobs do not count
    interval: 1m
    input_series:
      - {series: 'up{job="quoll", instance="a"}', values: 1 0x9}
      - {series: 'up{job="quoll", instance="b"}', values: 1x4 0x5}
      - {series: 'up{job="other", instance="c"}', values: 0x9}
    alert_rule_test:
      - {alertname: QuollNodeUnreachable, eval_time: 2m}
      - alertname: QuollNodeUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a}
            exp_annotations: {summary: "a cannot be scraped. See whether it runs, and its log."}
      - {alertname: QuollClusterUnreachable, eval_time: 4m}
      - alertname: QuollClusterUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll}
            exp_annotations: {summary: "No node of quoll can be scraped."}

  - name: a node is cut off from two, and then the rest lose their majority
    interval: 1m
    input_series:
      - {series: 'quoll_ready{job="quoll", instance="a"}', values: 1x20}
      - {series: 'quoll_ready{job="quoll", instance="b"}', values: 1x20}
      - {series: 'quoll_nodes{job="quoll", instance="a"}', values: 3x20}
      - {series: 'quoll_nodes_live{job="quoll", instance="a"}', values: 1x20}
      - {series: 'quoll_controller_has_leader{job="quoll", instance="a"}', values: 0x20}
      - {series: 'quoll_controller_has_leader{job="quoll", instance="b"}', values: 1x14 0x5}
      - {series: 'quoll_partitions_leaderless{job="quoll", instance="a"}', values: 9x20}
      - {series: 'quoll_partitions_leaderless{job="quoll", instance="b"}', values: 0x14 9x5}
      - {series: 'quoll_partitions_under_replicated{job="quoll", instance="b"}', values: 9x14 0x5}
    alert_rule_test:
      - {alertname: QuollNodesCutOff, eval_time: 4m}
      - alertname: QuollNodesCutOff
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll}
            exp_annotations: {summary: "A node of quoll cannot reach 2 of the others. Run quoll cluster status."}
      - {alertname: QuollPartitionsUnderReplicated, eval_time: 9m}
      - alertname: QuollPartitionsUnderReplicated
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll}
            exp_annotations:
              summary: "9 partitions of quoll lack a copy. Stop no node: see operations.md, Restarting."
      - {alertname: QuollControllerLeaderless, eval_time: 14m}
      - alertname: QuollControllerLeaderless
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll}
            exp_annotations: {summary: "Topics of quoll cannot be changed. Bring a majority of its voters back."}
      - {alertname: QuollPartitionsLeaderless, eval_time: 14m}
      - alertname: QuollPartitionsLeaderless
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll}
            exp_annotations: {summary: "9 partitions of quoll cannot be read or written. Bring their nodes back."}

  - name: a node that never joins hides nothing that the others see
    interval: 1m
    input_series:
      - {series: 'quoll_ready{job="quoll", instance="a"}', values: 0x9}
      - {series: 'quoll_ready{job="quoll", instance="b"}', values: 1x9}
      - {series: 'quoll_partitions_leaderless{job="quoll", instance="a"}', values: 0x9}
      - {series: 'quoll_partitions_leaderless{job="quoll", instance="b"}', values: 4x9}
    alert_rule_test:
      - {alertname: QuollNodeNotReady, eval_time: 4m}
      - alertname: QuollNodeNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a}
            exp_annotations: {summary: "a runs but serves no clients. Its log says what it waits for."}
      - {alertname: QuollPartitionsLeaderless, eval_time: 0m}
      - alertname: QuollPartitionsLeaderless
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll}
            exp_annotations: {summary: "4 partitions of quoll cannot be read or written. Bring their nodes back."}

  - name: of two groups that are far behind, one catches up
    interval: 1m
    input_series:
      - {series: 'quoll_consumer_lag_records{job="quoll", instance="a", group="slow", topic="t"}', values: 20000+100x20}
      - series: 'quoll_consumer_lag_records{job="quoll", instance="a", group="quick", topic="t"}'
        values: 90000-100x20
    alert_rule_test:
      - {alertname: QuollConsumersFallingBehind, eval_time: 10m}
      - alertname: QuollConsumersFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, group: slow, topic: t}
            exp_annotations: {summary: "Group slow reads t more slowly than it is written."}

  - name: a disk fills steadily
    interval: 1m
    input_series:
      - {series: 'quoll_disk_size_bytes{job="quoll", instance="a", dir="/d"}', values: 1000x180}
      - {series: 'quoll_disk_free_bytes{job="quoll", instance="a", dir="/d"}', values: 1000-5x180}
    alert_rule_test:
      - {alertname: QuollDiskFillingUp, eval_time: 120m}
      - alertname: QuollDiskFillingUp
        eval_time: 160m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll, instance: a, dir: /d}
            exp_annotations:
              summary: "/d on a will be full within 4 hours. Shorten retention, or see operations.md, Growing."
      - {alertname: QuollDiskLow, eval_time: 160m}
      - alertname: QuollDiskLow
        eval_time: 180m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a, dir: /d}
            exp_annotations: {summary: "/d on a has 10% free."}

  - name: a disk rots, stalls and fails
    interval: 1m
    input_series:
      - {series: 'quoll_repairs_total{job="quoll", instance="a"}', values: 0 0 1x28}
      - {series: 'quoll_replicas_damaged{job="quoll", instance="a"}', values: 0 1 0 2x27}
      - {series: 'quoll_disk_stalled{job="quoll", instance="a"}', values: 0 1 0x20 1x7}
      - {series: 'quoll_disk_failed{job="quoll", instance="a", dir="/d"}', values: 0x27 1 1}
    alert_rule_test:
      - {alertname: QuollRepairedDamage, eval_time: 1m}
      - alertname: QuollRepairedDamage
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a}
            exp_annotations: {summary: "a has repaired damaged data. Check its drives."}
      - {alertname: QuollReplicasDamaged, eval_time: 1m}
      - alertname: QuollReplicasDamaged
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll, instance: a}
            exp_annotations: {summary: "a has not repaired 2 damaged replicas. See recovery.md."}
      - {alertname: QuollDiskStalled, eval_time: 1m}
      - alertname: QuollDiskStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll, instance: a}
            exp_annotations: {summary: "A disk of a finishes no writes. See the kernel's log."}
      - {alertname: QuollDiskFailed, eval_time: 27m}
      - alertname: QuollDiskFailed
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical, job: quoll, instance: a, dir: /d}
            exp_annotations: {summary: "/d on a has failed, and its replicas are down."}

  - name: a node is overloaded after 20 good minutes
    interval: 1m
    input_series:
      - series: 'quoll_journal_flush_duration_seconds_bucket{job="quoll", instance="a", le="0.1"}'
        values: 0+100x20 2050+50x24
      - {series: 'quoll_journal_flush_duration_seconds_bucket{job="quoll", instance="a", le="1"}', values: 0+100x45}
      - {series: 'quoll_journal_flush_duration_seconds_bucket{job="quoll", instance="a", le="+Inf"}', values: 0+100x45}
      - {series: 'quoll_shard_busy_seconds_total{job="quoll", instance="a", shard="0"}', values: 0+30x20 659+59x24}
      - {series: 'quoll_shard_stalls_total{job="quoll", instance="a", shard="0"}', values: 0+1x20 50+30x24}
    alert_rule_test:
      - {alertname: QuollFlushesSlow, eval_time: 20m}
      - alertname: QuollFlushesSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a}
            exp_annotations: {summary: "One in a hundred flushes on a takes over 100 ms."}
      - {alertname: QuollShardBusy, eval_time: 20m}
      - alertname: QuollShardBusy
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a, shard: "0"}
            exp_annotations:
              summary: "Shard 0 of a is rarely idle. Add partitions, or nodes: see operations.md, Growing."
      - {alertname: QuollShardStalling, eval_time: 20m}
      - alertname: QuollShardStalling
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: quoll, instance: a, shard: "0"}
            exp_annotations: {summary: "Shard 0 of a stalls often. See what else uses its core."}
