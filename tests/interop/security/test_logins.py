"""Passwords and tokens that must be refused."""

import time

import pytest

from harness import errors
from security.nodes import CLEAR, SECURE
from security.passwords import password
from security.provider import AUDIENCE, new_signing_key
from security.session import OAUTHBEARER, PLAIN, SCRAM_256, SCRAM_512, Login, LoginFailed

WRONG = password("wrong")


def assert_refused(node, login):
    with node.open(login.listener) as session:
        with pytest.raises(LoginFailed) as failure:
            session.log_in(login)
        assert failure.value.args[0] == errors.SASL_AUTHENTICATION_FAILED
        assert session.last_bytes() == b""


@pytest.mark.parametrize(
    "login",
    [
        pytest.param(Login(CLEAR, "filed", PLAIN, secret=WRONG), id="wrong password for the JAAS file"),
        pytest.param(Login(SECURE, "inline", PLAIN, secret=WRONG), id="wrong password for the setting"),
        pytest.param(Login(SECURE, "filed", PLAIN), id="user of the file where a setting replaces it"),
        pytest.param(Login(CLEAR, "inline", PLAIN), id="user of another listener"),
        pytest.param(Login(CLEAR, "alice", SCRAM_256, secret=WRONG), id="wrong password for SCRAM-SHA-256"),
        pytest.param(Login(SECURE, "bob", SCRAM_512, secret=WRONG), id="wrong password for SCRAM-SHA-512"),
        pytest.param(Login(SECURE, "alice", SCRAM_512), id="user of the other SCRAM mechanism"),
        pytest.param(Login(SECURE, "alice", PLAIN), id="SCRAM user by PLAIN"),
    ],
)
def test_a_bad_password(cluster, login):
    assert_refused(cluster.nodes[1], login)


@pytest.fixture(scope="module")
def token_faults(tmp_path_factory):
    now = int(time.time())
    return {
        "expired": {"iat": now - 7200, "exp": now - 3600},
        "not yet valid": {"nbf": now + 1800},
        "wrongly signed": {"key": new_signing_key(tmp_path_factory.mktemp("false-provider"))},
        "wrong issuer": {"iss": "https://other.example"},
        "wrong audience": {"aud": "other"},
        "unsigned": {"algorithm": "none"},
    }


@pytest.mark.parametrize("listener", [CLEAR, SECURE])
@pytest.mark.parametrize(
    "fault", ["expired", "not yet valid", "wrongly signed", "wrong issuer", "wrong audience", "unsigned"]
)
def test_a_bad_token(cluster, provider, token_faults, listener, fault):
    token = provider.token("service", **token_faults[fault])
    assert_refused(cluster.nodes[1], Login(listener, "service", OAUTHBEARER, secret=token))


@pytest.mark.parametrize("listener", [CLEAR, SECURE])
@pytest.mark.parametrize("audience", [AUDIENCE, ["other", AUDIENCE]], ids=["one audience", "several"])
def test_a_good_token(cluster, provider, listener, audience):
    login = Login(listener, "service", OAUTHBEARER, secret=provider.token("service", aud=audience))
    with cluster.nodes[1].connect(login) as session:
        assert session.is_served()
