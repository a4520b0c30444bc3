"""`quoll.login.timeout.ms` ends connections that do not log in, at whichever step they stall."""

import contextlib

import pytest

from harness.connection import eventually
from security.lone import lone_node
from security.nodes import CLEAR, MUTUAL, SECURE
from security.session import PLAIN
from security.stores import PEM_FILE, key_store, trust_store

pytestmark = pytest.mark.quoll_only


def test_only_connections_without_a_login_are_closed(cluster, root, tmp_path):
    def is_cut_off(session):
        try:
            session.call("ApiVersions", 0)
        except ConnectionError:
            return True
        return False

    settings = key_store(root.issue("lone", "Nodes"), PEM_FILE) | trust_store(root, PEM_FILE)
    with (
        lone_node(tmp_path, root, settings | {"quoll.login.timeout.ms": 1500}) as node,
        contextlib.ExitStack() as stack,
    ):
        keep = stack.enter_context
        # These are older than the rest, so a timer that ran for them would end them first.
        logged_in = [keep(node.connect()), keep(node.open(MUTUAL, root.issue("Carol", "Clients")))]
        with_the_default = keep(cluster.nodes[1].dial(CLEAR))
        stalled = {
            "before TLS": keep(node.dial(MUTUAL)),
            "within TLS": keep(node.dial(SECURE)),
            "after TLS": keep(node.open(SECURE)),
            "before SASL": keep(node.dial(CLEAR)),
            "within SASL": keep(node.dial(CLEAR)),
        }
        stalled["within TLS"].socket.sendall(b"\x16\x03\x01")
        stalled["within SASL"].choose(PLAIN)
        chatty = keep(node.dial(CLEAR))
        eventually(lambda: is_cut_off(chatty), "the end of a connection that only asks for versions", pause=0.1)
        assert [step for step, session in stalled.items() if session.last_bytes() is None] == []
        assert [session.is_served() for session in logged_in] == [True, True]
        assert with_the_default.is_silent()
