"""Settings that a node cannot honour stop it, with one line that names the cause."""

import pytest

from security.lone import lone_node
from security.nodes import MUTUAL, PLAIN_MODULE, SECURE, jaas, on
from security.passwords import password
from security.stores import JKS, LOCATION, PEM_FILE, PEM_INLINE, PKCS12_NAMED_JKS, key_store, trust_store

pytestmark = pytest.mark.quoll_only
WRONG = password("wrong")


@pytest.fixture(scope="module")
def stores(root):
    identity, trust = root.issue("lone", "Nodes"), trust_store(root, PEM_FILE)
    return {form: key_store(identity, form) | trust for form in (JKS, PKCS12_NAMED_JKS, PEM_FILE, PEM_INLINE)}


@pytest.fixture
def refusal(root, stores, tmp_path):
    def start_in_vain(settings, form=PEM_FILE, java_options=()):
        node = lone_node(tmp_path, root, stores[form] | settings, java_options)
        node.spawn()
        try:
            status = node.process.wait(30)
        finally:
            node.kill()
        lines = node.log.read_text().splitlines()
        assert (status, [line for line in lines if line.startswith("error: ")]) == (1, lines[-1:])
        node.assert_kept_secrets()
        return lines[-1]

    return start_in_vain


@pytest.mark.parametrize("form", [JKS, PKCS12_NAMED_JKS, PEM_FILE, PEM_INLINE])
def test_the_settings_that_the_others_spoil_are_sound(root, stores, tmp_path, form):
    with lone_node(tmp_path, root, stores[form]) as node, node.open(MUTUAL, root.issue("Carol", "Clients")) as session:
        assert session.is_served()


@pytest.mark.parametrize("setting", [LOCATION, "ssl.truststore.location"])
@pytest.mark.parametrize("content", [None, b"", b"no store"], ids=["missing", "empty", "garbage"])
def test_an_unreadable_store(refusal, tmp_path, setting, content):
    file = tmp_path / "spoiled.jks"
    if content is not None:
        file.write_bytes(content)
    assert str(file) in refusal({setting: file}, JKS)


@pytest.mark.parametrize(
    ("form", "setting"),
    [
        (JKS, "ssl.keystore.password"),
        (JKS, "ssl.key.password"),
        (PKCS12_NAMED_JKS, "ssl.keystore.password"),
        (PEM_FILE, "ssl.key.password"),
    ],
)
def test_a_wrong_store_password(refusal, stores, form, setting):
    reason = refusal({setting: WRONG}, form)
    assert str(stores[form][LOCATION]) in reason
    assert "password" in reason


def test_a_key_of_another_certificate(refusal, root):
    other_key = key_store(root.issue("lone", "Nodes"), PEM_INLINE)["ssl.keystore.key"]
    assert "ssl.keystore." in refusal({"ssl.keystore.key": other_key}, PEM_INLINE)


@pytest.mark.parametrize("mechanisms", [None, "PLAIN,GSSAPI"], ids=["by default", "by name"])
def test_kerberos(refusal, mechanisms):
    assert "GSSAPI" in refusal({"sasl.enabled.mechanisms": mechanisms})


@pytest.mark.parametrize(
    "setting",
    [
        "listener.name.secure.plain.sasl.server.callback.handler.class",
        "listener.name.secure.plain.sasl.login.callback.handler.class",
        "principal.builder.class",
        "listener.name.mutual.principal.builder.class",
        "authorizer.class.name",
    ],
)
def test_a_custom_class(refusal, setting):
    assert setting.removeprefix("listener.name.secure.plain.") in refusal({setting: "com.example.Custom"})


def test_a_malformed_jaas_setting(refusal):
    unclosed = jaas(PLAIN_MODULE, ["admin"]).removesuffix('";')
    assert "sasl.jaas.config" in refusal(on(SECURE, {"plain.sasl.jaas.config": unclosed}))


def test_a_malformed_jaas_file(refusal, tmp_path):
    (file := tmp_path / "jaas.conf").write_text(f'KafkaServer {{ {PLAIN_MODULE} required user_admin "{WRONG}"; }};')
    option = f"-Djava.security.auth.login.config={file}"
    assert str(file) in refusal(on(SECURE, {"plain.sasl.jaas.config": None}), java_options=[option])


def test_a_malformed_first_user(refusal):
    assert "quoll.add.scram" in refusal({"quoll.add.scram": f"SCRAM-SHA-256=[name=alice,pasword={WRONG}]"})
