use openssl::asn1::Asn1Time;
use openssl::x509::extension::SubjectAlternativeName;
use quoll_tls::{Session, Tls};

use crate::support::*;

#[test]
fn the_host_is_checked_unless_that_is_switched_off() {
    let (strict, common_name_only) = (client(&[]), server(&[]));
    assert!(connect(&strict, &common_name_only, "LOCALHOST.").is_ok());
    for host in ["other", "127.0.0.1", "[::1]"] {
        assert!(refusal(&strict, &common_name_only, host).starts_with("its certificate is for another host"));
        assert!(connect(&client(&[("endpoint.identification.algorithm", "")]), &common_name_only, host).is_ok());
    }
    for host in ["", ".", ".localhost", "local\0host"] {
        assert!(strict.connect(host).is_err());
    }
    let issued = Issued::new("other", None);
    let (client, server) = (client(&issued.trusted()), server(&issued.presented()));
    assert!(connect(&client, &server, "127.0.0.1").is_ok());
    assert!(refusal(&client, &server, "other").contains("another host"));
}

#[test]
fn any_trusted_certificate_is_an_anchor() {
    let root = Issued::new("root", None);
    let middle = Issued::new("middle", Some(&root));
    let leaf = Issued::new("leaf", Some(&middle));
    let shuffled = [&root.certificate, CA, &leaf.certificate, &middle.certificate].concat();
    let server = server(&[("keystore.key", &leaf.key), ("keystore.certificate.chain", &shuffled)]);
    for anchor in [&root, &middle, &leaf] {
        assert_eq!(
            connect(&client(&anchor.trusted()), &server, "localhost").unwrap().0.peer_name().unwrap(),
            "CN=leaf"
        );
    }
    for stranger in [client(&[]), client(&Issued::new("leaf", None).trusted()), Tls::client(&properties(&[])).unwrap()]
    {
        assert!(refusal(&stranger, &server, "localhost").starts_with("its certificate is not trusted"));
    }
}

#[test]
fn an_expired_certificate_is_refused() {
    let root = Issued::new("root", None);
    let old = Issued::with("old", Some(&root), |it| it.set_not_after(&Asn1Time::from_unix(1).unwrap()).unwrap());
    for anchor in [&root, &old] {
        assert!(refusal(&client(&anchor.trusted()), &server(&old.presented()), "localhost").contains("expired"));
    }
}

#[test]
fn clients_are_authenticated_as_configured() {
    let known = client(&[("keystore.key", KEY), ("keystore.certificate.chain", CERTIFICATE)]);
    let (anonymous, stranger) = (client(&[]), client(&Issued::new("stranger", None).presented()));
    for version in VERSIONS {
        let [none, requested, required] = ["none", "requested", "REQUIRED"]
            .map(|auth| server(&[("client.auth", auth), ("enabled.protocols", version)]));
        let name = |client, server| connect(client, server, "localhost").unwrap().1.peer_name();
        assert_eq!(name(&stranger, &none), None);
        assert_eq!(name(&anonymous, &requested), None);
        assert_eq!(refusal(&anonymous, &required, "localhost"), "it presented no certificate");
        for server in [&requested, &required] {
            assert_eq!(name(&known, server).unwrap(), SUBJECT);
            assert!(refusal(&stranger, server, "localhost").starts_with("its certificate is not trusted"));
        }
    }
}

#[test]
fn a_huge_certificate_is_refused() {
    let huge = Issued::with("huge", None, |builder| {
        let uri = SubjectAlternativeName::new().uri(&"a".repeat(70_000)).build(&builder.x509v3_context(None, None));
        builder.append_extension(uri.unwrap()).unwrap();
    });
    let reason = refusal(&client(&huge.presented()), &server(&[("client.auth", "requested")]), "localhost");
    assert_eq!(reason, "TLS error: excessive message size");
}

#[test]
fn a_refusal_leaves_an_alert_and_lasts() {
    let (mut client, mut server) = (client(&[]).connect("other").unwrap(), server(&[]).accept().unwrap());
    assert!(!client.handshake().unwrap());
    deliver(&mut client, &mut server);
    assert!(!server.handshake().unwrap());
    deliver(&mut server, &mut client);
    assert!(client.handshake().is_err() && client.handshake().is_err() && client.read(&mut room()).is_err());
    assert_eq!(client.peer_name(), None);
    deliver(&mut client, &mut server);
    assert!(server.handshake().unwrap_err().to_string().starts_with("it refused the TLS session"));
}

#[test]
fn other_protocols_are_refused_at_once() {
    let tls = server(&[]);
    let cases: [(&[u8], _); 3] = [
        (&[0, 0, 0, 20], "it does not speak TLS"),
        (b"GET / HTTP/1.1", "it does not speak TLS"),
        (&[22, 3, 1, 255, 255], "it sent an oversized TLS record"),
    ];
    for (bytes, reason) in cases {
        let mut session = tls.accept().unwrap();
        session.incoming().extend_from_slice(bytes);
        assert_eq!(session.handshake().unwrap_err().to_string(), reason);
    }
}

/// The number of the suite in the server's hello.
fn chosen_suite(client: &Tls, server: &Tls) -> Option<u16> {
    const SESSION_ID_AT: usize = 43;
    let (mut client, mut server): (Session, _) = (client.connect("localhost").unwrap(), server.accept().unwrap());
    client.handshake().unwrap();
    deliver(&mut client, &mut server);
    server.handshake().ok()?;
    let hello = server.outgoing();
    Some(u16::from_be_bytes(*hello[SESSION_ID_AT + 1 + usize::from(hello[SESSION_ID_AT])..].first_chunk()?))
}

#[test]
fn versions_and_suites_follow_the_settings() {
    let suites = |list| [("cipher.suites", list)];
    let cases: [(&Settings, &Settings, _); 9] = [
        (&[], &[], Some(0x1301)),
        (&suites("TLS_AES_256_GCM_SHA384,TLS_AES_128_GCM_SHA256"), &[], Some(0x1301)),
        (&[("protocol", "TLSv1.2")], &[], Some(0xc02f)),
        (&[], &[("protocol", "TLSv1.2")], Some(0x1301)),
        (&[], &[("enabled.protocols", "TLSv1.2, TLSv1.1,TLSv1")], Some(0xc02f)),
        (&[], &suites("UNKNOWN, TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"), Some(0xc030)),
        (&[], &suites("TLS_CHACHA20_POLY1305_SHA256"), Some(0x1303)),
        (&[("protocol", "TLSv1.2")], &suites("TLS_AES_256_GCM_SHA384"), None),
        (&[("enabled.protocols", "TLSv1.2")], &[("enabled.protocols", "TLSv1.3")], None),
    ];
    for (ours, theirs, suite) in cases {
        assert_eq!(chosen_suite(&client(ours), &server(theirs)), suite, "{ours:?} {theirs:?}");
    }
}

#[test]
fn an_unusable_setting_is_named() {
    for setting in [
        ("cipher.suites", "UNKNOWN,TLS_RSA_WITH_NULL_SHA256,TLS_DH_anon_WITH_AES_128_GCM_SHA256"),
        ("client.auth", "yes"),
        ("enabled.protocols", "TLSv1.1"),
        ("enabled.protocols", "TLSv1.2,TLS13"),
        ("engine.factory.class", "com.example.Factory"),
        ("key.password", "a\0b"),
        ("keystore.certificate.chain", ""),
        ("keystore.type", "PKCS11"),
        ("protocol", "DTLS"),
        ("truststore.certificates", "text"),
    ] {
        let error = Tls::server(&server_properties(&[setting])).err().unwrap().to_string();
        assert!(error.starts_with(&format!("ssl.{}: ", setting.0)), "{error}");
    }
    assert!(Tls::server(&properties(&[])).err().unwrap().to_string().starts_with("ssl.keystore.location"));
    assert!(Tls::client(&properties(&[("endpoint.identification.algorithm", "none")])).is_err());
    assert!(server(&[]).connect("localhost").is_err());
}
