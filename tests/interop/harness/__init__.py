"""What the suites share: broker processes and a Kafka codec that owes nothing to Quoll's."""
