"""Unchanged Kafka clients against one broker. Raw requests check what they did."""
