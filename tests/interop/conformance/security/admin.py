"""A case's super user. It hands out rights, and leaves none behind for the next case."""

from conformance.security.acls import DESCRIBE, GROUP, allow, create_acls, delete_acls, describe_acls, matching
from conformance.security.client import Client
from conformance.security.quotas import alter_quotas, change, describe_quotas
from conformance.security.scram import alter_credentials, describe_credentials
from harness import errors
from harness.connection import eventually


class Admin(Client):
    def __init__(self, broker):
        super().__init__(broker)
        self.log_in("admin")
        self.changed = set()

    def __exit__(self, *_):
        for each in self.connections:
            each.socket.close()
        self.recording = False
        try:
            self._undo_changes()
        finally:
            self.socket.close()

    def frame(self, api, *arguments, **fields):
        if api in ("CreateAcls", "AlterClientQuotas", "AlterUserScramCredentials"):
            self.changed.add(api)
        return super().frame(api, *arguments, **fields)

    def grant(self, *acls):
        with self.unrecorded():
            assert set(create_acls(self, acls)) == {errors.NONE}
            eventually(lambda: describe_acls(self, matching()) >= set(acls), "the ACLs")

    def revoke(self, wanted):
        with self.unrecorded():
            delete_acls(self, [wanted])
            eventually(lambda: describe_acls(self, wanted) == set(), "the ACLs to go")

    def limit(self, *changes):
        with self.unrecorded():
            assert set(alter_quotas(self, *changes)) == {errors.NONE}
        self.await_changes()

    def enrol(self, *upsertions):
        with self.unrecorded():
            for each in upsertions:
                assert alter_credentials(self, [each]) == {each["name"]: errors.NONE}
        self.await_changes()

    def await_changes(self):
        """Kafka answers a change before it takes effect, but applies ACLs after all that came before them."""
        marker = allow("marker", DESCRIBE, GROUP, self.name())
        self.grant(marker)
        self.revoke(marker)

    def _undo_changes(self):
        if not self.changed:
            return
        if self.changed != {"CreateAcls"}:
            self._remove_quotas_and_credentials()
        self.revoke(matching())

    def _remove_quotas_and_credentials(self):
        self.await_changes()
        if quotas := describe_quotas(self):
            alter_quotas(self, *(change(entity, dict.fromkeys(values)) for entity, values in quotas))
        for user, mechanisms in describe_credentials(self, None).items():
            for each in mechanisms:
                alter_credentials(self, deletions=[{"name": user, "mechanism": each}])
        self.await_changes()
