"""Runs the same workloads against Quoll and Apache Kafka, and reports them. See docs/comparison.md."""
