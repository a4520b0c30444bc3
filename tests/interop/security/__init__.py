"""TLS, SASL, ACLs and quotas, with real clients and real nodes."""
