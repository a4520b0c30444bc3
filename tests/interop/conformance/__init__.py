"""The same raw requests go to Apache Kafka and to Quoll, and the answers are compared."""
