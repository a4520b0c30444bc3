//! How listeners get their TLS and SASL settings.

use std::time::Duration;

use super::*;

const TWO: &str = "listeners=SSL://:1,SASL_SSL://:2\ninter.broker.listener.name=SSL\n";

fn property(settings: &Settings, listener: &str, name: &str) -> Option<String> {
    settings.security.listeners[listener].properties.0.get(name).cloned()
}

#[test]
fn a_listeners_own_setting_beats_the_shared_one() {
    let text = format!(
        "{TWO}ssl.keystore.location=shared\r\n Listener.Name.SASL_SSL.ssl.keystore.location = Own \r\n\
         ssl.endpoint.identification.algorithm=\nssl.client.auth=REQUIRED\nssl.truststore.location=t\nconnections.max.reauth.ms=7\n\
         listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms=0\nlistener.name.ssl.max.connections=3"
    );
    let start = Start { env: "KAFKA_LISTENER_NAME_SASL__SSL_PLAIN_SASL_JAAS_CONFIG=M required;", ..file(&text) };
    let settings = start.settings();
    let of_both = |name| ["SSL", "SASL_SSL"].map(|listener| property(&settings, listener, name).unwrap_or("-".into()));
    assert_eq!(of_both("ssl.keystore.location"), ["shared", "Own"]);
    assert_eq!(of_both("ssl.endpoint.identification.algorithm"), ["", ""]);
    assert_eq!(of_both("ssl.client.auth"), ["required", "-"]);
    assert_eq!(of_both("plain.sasl.jaas.config"), ["-", "M required;"]);
    let sessions = ["PLAIN", "SCRAM-SHA-256"].map(|it| settings.security.listeners["SASL_SSL"].max_session(it));
    assert_eq!(sessions, [Some(Duration::from_millis(7)), None]);
    assert_eq!(Vec::from_iter(settings.listeners.iter().map(|it| it.max_connections)), [Some(3), None]);
    assert_eq!(start.notices(), [""; 0]);
}

#[test]
fn a_setting_for_no_listener_is_pointed_out() {
    let notices = Start { env: "KAFKA_LISTENER_NAME_SASL_SSL_SSL_KEY_PASSWORD=x", ..file(TWO) }.notices();
    assert_eq!(
        notices,
        ["warning: ignored, since this node has no such listener: listener.name.sasl.ssl.ssl.key.password"]
    );
}

#[test]
fn a_password_is_taken_as_it_is_unless_it_names_a_provider() {
    for (given, expected) in [("\"a\"", "\"a\""), ("a${b}c${d:e}", "a${b}c${d:e}"), ("${env:P}", "from env")] {
        let text = format!("{TWO}ssl.key.password={given}");
        let settings = Start { env: "P=from env", ..file(&text) }.settings();
        assert_eq!(property(&settings, "SSL", "ssl.key.password").unwrap(), expected);
    }
}

#[test]
fn the_jaas_file_comes_from_the_jvms_options() {
    for spelling in ["=/a/b", "==/a/b", "=file:/a/b", "=\"/a/b\""] {
        let env = format!("KAFKA_OPTS=-Xmx1g -Djava.security.auth.login.config{spelling} -Dx=y");
        let settings = Start { env: &env, ..file(TWO) }.settings();
        assert_eq!(property(&settings, "SASL_SSL", "java.security.auth.login.config").unwrap(), "/a/b");
    }
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n";
    assert_refused(&[
        ("authorizer.class.name=com.example.Mine", "a Java class that Quoll cannot run"),
        ("principal.builder.class=com.example.Mine", "principal.builder.class names a Java class"),
        (&format!("{TWO}listener.name.ssl.principal.builder.class=a"), ":3: listener.name.ssl.principal.builder.class"),
        (&format!("{TWO}listener.name.ssl.ssl.client.auth=yes"), "must be one of `required`"),
        (&format!("{authorizer}super.users=admin"), "write principals as User:alice;User:bob"),
        (&format!("{authorizer}super.users=User:a,User:b"), "write principals as"),
        ("listeners=SSL://:1,C://:2\ncontroller.listener.names=C", "names C, which has no security protocol"),
    ]);
    let users = file(&format!("{authorizer}super.users=User:CN=a,O=b ; User:c;")).settings().security.authorizer;
    assert_eq!(Vec::from_iter(users.unwrap().super_users), ["User:CN=a,O=b", "User:c"]);
}

#[test]
fn the_images_variables_name_files_of_secrets() {
    let env = "KAFKA_SSL_KEYSTORE_FILENAME=a.jks\nKAFKA_SSL_KEY_CREDENTIALS=creds\nKAFKA_SSL_CLIENT_AUTH=required";
    let start = Start { env, other_files: &[("/etc/kafka/secrets/creds", "secret\r\n")], ..file(TWO) };
    let found =
        ["ssl.keystore.location", "ssl.key.password"].map(|name| property(&start.settings(), "SSL", name).unwrap());
    assert_eq!(found, ["/etc/kafka/secrets/a.jks", "secret"]);
    assert!(matches!(&start.notices()[..], [one] if one.contains("listener SSL has no trust store")));
}

#[test]
fn a_reload_confirms_no_guess_at_a_password() {
    let security = file(&format!("{TWO}ssl.keystore.location=a\nssl.keystore.password=b")).settings().security;
    let holds = |name, value| security.is_store_setting(&format!("listener.name.ssl.ssl.keystore.{name}"), value);
    assert_eq!(
        [holds("location", "a"), holds("type", "JKS"), holds("location", "b"), holds("password", "b")],
        [true, true, false, false]
    );
}
