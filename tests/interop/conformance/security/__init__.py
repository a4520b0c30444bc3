"""SASL, ACLs and quotas, on one pair of brokers that has them all."""
