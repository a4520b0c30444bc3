# Turns the results of side-by-side, a list of {broker, name, value}, into a Markdown table and notes.

include "table";

def title: {quoll: "Quoll", kafka: "Apache Kafka"}[.];

. as $results
| ($brokers | split(",")) as $brokers
| def measured($broker; $name): $results | map(select(.broker == $broker and .name == $name).value);
  def row($heading; $name; pick): [$heading, ($brokers[] | measured(.; $name) | map(pick) | cell)] | line;
  def workload($heading; $name):
    "\($name) latency" as $latency
    | measured($brokers[0]; $latency)[0].target_rate as $rate
    | (["**\($heading)**", ($brokers[] | "")] | line),
      row("Records/s"; $name; .records_per_second),
      row("MiB/s"; $name; .mib_per_second),
      row("Broker CPU per record, µs"; $name; .broker_cpu.us_per_record),
      row("Broker CPU, % of a core"; $name; .broker_cpu.cores * 100),
      row("Load generator CPU, % of a core"; $name; .bench_cpu.cores * 100),
      ((["Produce", "produce_latency_ms"], ["End-to-end", "end_to_end_latency_ms"]) as [$kind, $field]
        | ("p50", "p99", "p99_9") as $rank
        | row("\($kind) \($rank | sub("_"; ".")) at \($rate) records/s, ms"; $latency; .[$field][$rank]));

  (["", ($brokers[] | title)] | line),
  (["---", ($brokers[] | "---:")] | line),
  workload("1 KiB records in full batches on 8 partitions"; "batched"),
  workload("Single-record 1 KiB batches from 64 producers on 128 partitions"; "single"),
  (["**At rest**", ($brokers[] | "")] | line),
  row("Start to first answer, s"; "start"; . / 1e6),
  row("Resident memory of an idle node, MiB"; "idle"; . / 1024),
  ([$results[] | "- \(.broker | title), \(.name): \(.value | objects | .warnings[])"] | unique | select(length > 0) | "", .[])
