//! JAAS as users write it, and settings that cannot be honoured.

use std::sync::Arc;

use quoll_sasl::{Error, Login, Properties, Server};
use tempfile::NamedTempFile;

use crate::fixtures::{OAUTH, PLAIN, SCRAM, converse, file, message, password_login, properties};

fn with_file(jaas: &NamedTempFile, more: &[(&str, &str)]) -> Properties {
    let path = jaas.path().to_str().unwrap();
    let usual = [("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256"), ("java.security.auth.login.config", path)];
    properties(&[&usual, more].concat())
}

fn admits(server: &Server, user: &str, password: &str) -> bool {
    converse(&password_login("PLAIN", user, password), server, &[]).is_ok()
}

fn scram_server(key: &str, value: &str) -> Result<Server, Error> {
    Server::new("CLIENT", &properties(&[("sasl.enabled.mechanisms", "SCRAM-SHA-256"), (key, value)]))
}

#[test]
fn a_jaas_file_serves_listeners_nodes_and_clients() {
    let text = format!(
        r#"/* Several
           lines */
        KafkaServer {{
            com.sun.security.auth.module.Krb5LoginModule optional useKeyTab=true keyTab="${{user.home}}/k";
            {PLAIN} Required // the brokers' own account first
                username="admin" password="admin-secret"
                user_admin = admin-secret
                // user_gone="old"
                user_odd="a\"b\\c\101;//}}" /* user_hidden="x" */ user_single='it"s';
            {SCRAM} required username=node password="node-secret";
        }};
        KafkaClient{{{PLAIN} required username="single" password="it\"s";}};"#
    );
    let jaas = file(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let settings = with_file(&jaas, &[("sasl.mechanism", "PLAIN")]);
    let server = Server::new("CLIENT", &settings).unwrap();
    assert!(admits(&server, "odd", "a\"b\\cA;//}"));
    assert!(!admits(&server, "gone", "old") && !admits(&server, "hidden", "x"));
    assert_eq!(converse(&Arc::new(Login::client(&settings).unwrap()), &server, &[]).unwrap(), "single");
    let node = |mechanism| Arc::new(Login::node("CLIENT", mechanism, &settings).unwrap());
    assert_eq!(converse(&node("PLAIN"), &server, &[]).unwrap(), "admin");
    assert!(node("SCRAM-SHA-256").begin().step(&[]).unwrap().unwrap().starts_with(b"n,,n=node,"));
}

#[test]
fn the_most_specific_entry_is_the_only_one_used() {
    let entry = |user| format!("{PLAIN} required user_{user}=x;");
    let both = file(&format!("KafkaServer {{ {} }}; inner.KafkaServer {{ {} }};", entry("general"), entry("section")));
    let (prefixed, bare) = (entry("prefixed"), entry("bare"));
    for (listener, jaas, prefixed, expected) in [
        ("INNER", &both, &*prefixed, "prefixed"),
        ("INNER", &both, "", "section"),
        ("OUTER", &both, "", "general"),
        ("OUTER", &file("Client { a.B required; };"), "", "bare"),
    ] {
        let settings = with_file(jaas, &[("plain.sasl.jaas.config", prefixed), ("sasl.jaas.config", &bare)]);
        let server = Server::new(listener, &settings).unwrap();
        let admitted: Vec<_> =
            ["prefixed", "section", "general", "bare"].into_iter().filter(|user| admits(&server, user, "x")).collect();
        assert_eq!(admitted, [expected]);
    }
}

#[test]
fn jaas_errors_give_the_place_and_never_the_text() {
    for (body, expected) in [
        (format!("{PLAIN} required\nuser_a=\"hunter2;"), "line 3: expected a closing quote"),
        (format!("{PLAIN} required\nuser_a=\"hunter2\""), "line 4: expected an option, or ;"),
        (format!("{PLAIN} required user_a=x hunter2;"), "line 2: expected ="),
        (format!("{PLAIN} required user_a=;"), "line 2: expected the value"),
        (format!("{PLAIN} user_a=hunter2;"), "line 2: expected required"),
        ("/* hunter2".into(), "line 2: expected */"),
        ("}; KafkaServer {".into(), "line 2: expected a section name"),
        ("hunter2 required;".into(), "line 2: the login module is a custom Java class"),
        (format!("{PLAIN} required password=hunter2;"), "has no users"),
        (format!("{PLAIN} required user_a=\"${{hunter2}}\";"), "system property"),
    ] {
        let jaas = file(&format!("KafkaServer {{\r\n{body}\n}};"));
        let error = message(Server::new("CLIENT", &with_file(&jaas, &[("sasl.enabled.mechanisms", "PLAIN")])));
        assert!(error.contains(expected) && error.contains(jaas.path().to_str().unwrap()), "{error}");
        assert!(!error.contains("hunter") && !error.contains('\n'), "{error}");
    }
}

#[test]
fn what_cannot_be_honoured_is_an_error() {
    for (key, value, expected) in [
        ("sasl.enabled.mechanisms", "", "Kerberos"),
        ("sasl.enabled.mechanisms", "SCRAM-SHA-512,GSSAPI", "Kerberos"),
        ("sasl.enabled.mechanisms", "AWS_MSK_IAM", "unknown mechanism"),
        ("sasl.enabled.mechanisms", "PLAIN", "listener.name.client.plain.sasl.jaas.config"),
        ("sasl.enabled.mechanisms", "OAUTHBEARER", "unsecured"),
        ("scram-sha-256.sasl.server.callback.handler.class", "com.acme.Ldap", "custom Java class"),
        ("sasl.login.class", "org.apache.kafka.common.security.Mine", "custom Java class"),
        ("scram-sha-256.sasl.jaas.config", "com.acme.Module required;", "custom Java class"),
        ("java.security.auth.login.config", "/nonexistent/jaas.conf", "cannot read"),
    ] {
        let error = message(scram_server(key, value));
        assert!(error.contains(expected), "{error}");
    }
    let stock = "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler";
    assert!(scram_server("sasl.login.callback.handler.class", stock).is_ok());
    assert!(scram_server("plain.sasl.server.callback.handler.class", "com.acme.NotEnabled").is_ok());
}

#[test]
fn a_login_without_the_means_is_an_error() {
    for (mechanism, jaas, expected) in [
        ("", String::new(), "Kerberos"),
        ("PLAIN", format!("{PLAIN} required password=hunter2;"), "needs a username"),
        ("SCRAM-SHA-256", format!("{SCRAM} required username=a password=hunter2 tokenauth=true;"), "delegation"),
        ("OAUTHBEARER", format!("{OAUTH} required unsecuredLoginStringClaim_sub=a;"), "unsecured"),
    ] {
        let error = message(Login::client(&properties(&[("sasl.mechanism", mechanism), ("sasl.jaas.config", &jaas)])));
        assert!(error.contains(expected) && !error.contains("hunter"), "{error}");
    }
}
