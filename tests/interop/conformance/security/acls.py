"""ACLs and their filters, as the three APIs spell them."""

from typing import NamedTuple

UNKNOWN, ANY = 0, 1
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID, DELEGATION_TOKEN, USER = range(2, 8)
MATCH, LITERAL, PREFIXED = range(2, 5)
DENY, ALLOW = 2, 3
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, CLUSTER_ACTION, DESCRIBE_CONFIGS, ALTER_CONFIGS = range(2, 12)
IDEMPOTENT_WRITE, CREATE_TOKENS, DESCRIBE_TOKENS, TWO_PHASE_COMMIT = range(12, 16)
CLUSTER_NAME = "kafka-cluster"


class Acl(NamedTuple):
    """Also a filter. The defaults of `matching` make one that finds everything."""

    principal: str | None
    operation: int
    kind: int
    name: str | None
    pattern: int = LITERAL
    permission: int = ALLOW
    host: str | None = "*"

    def but(self, **changes):
        return self._replace(**changes)

    def creation(self):
        resource = {"resource_type": self.kind, "resource_name": self.name, "resource_pattern_type": self.pattern}
        return resource | {"principal": self.principal, "host": self.host} | self._effect()

    def filter(self):
        resource = {"resource_type_filter": self.kind, "resource_name_filter": self.name}
        who = {"principal_filter": self.principal, "host_filter": self.host}
        return resource | {"pattern_type_filter": self.pattern} | who | self._effect()

    def _effect(self):
        return {"operation": self.operation, "permission_type": self.permission}


def allow(user, operation, kind, name=CLUSTER_NAME, pattern=LITERAL, host="*"):
    return Acl(f"User:{user}", operation, kind, name, pattern, ALLOW, host)


def deny(*arguments, **fields):
    return allow(*arguments, **fields).but(permission=DENY)


def matching(**fields):
    return Acl(None, ANY, ANY, None, ANY, ANY, None).but(**fields)


def acl_of(resource, entry):
    where = resource.resource_type, resource.resource_name, resource.pattern_type
    return Acl(entry.principal, entry.operation, *where, entry.permission_type, entry.host)


def create_acls(raw, acls, version=3):
    answer = raw.call("CreateAcls", version, creations=[each.creation() for each in acls])
    return [each.error_code for each in answer.results]


def describe_acls(raw, wanted, version=3):
    """The error, or else the set that was found."""
    answer = raw.call("DescribeAcls", version, **wanted.filter())
    return answer.error_code or {acl_of(resource, each) for resource in answer.resources for each in resource.acls}


def delete_acls(raw, filters, version=3):
    """For each filter the error, or else the set that was deleted."""
    results = raw.call("DeleteAcls", version, filters=[each.filter() for each in filters]).filter_results
    return [result.error_code or {acl_of(each, each) for each in result.matching_acls} for result in results]


def operations_in(bitmap):
    return {operation for operation in range(32) if bitmap >> operation & 1}
