//! PLAIN and SCRAM, client against server.

use base64::prelude::{BASE64_STANDARD, Engine};
use quoll_sasl::{Hash, Server, Step, initial_users, random_salt};

use crate::fixtures::{PLAIN, converse, message, password_login, properties};

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

pub(crate) fn server() -> Server {
    let jaas = format!(r#"{PLAIN} required user_tim=tanstaaftanstaaf "user_a=2C,é"="pä ss";"#);
    let pairs = [("sasl.enabled.mechanisms", &*MECHANISMS.join(", ")), ("plain.sasl.jaas.config", &jaas)];
    Server::new("CLIENT", &properties(&pairs)).unwrap()
}

#[test]
fn only_the_right_password_passes_and_refusals_look_alike() {
    let (server, user) = (server(), "a=2C,é");
    assert_eq!(server.mechanisms(), MECHANISMS);
    assert!(server.begin("OAUTHBEARER").is_none());
    let fields = format!(r#"[name="{user}",password=pä ss]"#);
    let users = initial_users(&format!("SCRAM-SHA-256={fields};SCRAM-SHA-512={fields}")).unwrap();
    for mechanism in MECHANISMS {
        let log_in = |user, password| converse(&password_login(mechanism, user, password), &server, &users);
        assert_eq!(log_in(user, "pä ss").unwrap(), user);
        let (wrong, unknown) =
            (log_in(user, "hunter2").unwrap_err(), log_in(&"x\n".repeat(400), "hunter2").unwrap_err());
        assert_eq!(wrong.told, unknown.told);
        assert!(wrong.logged.contains("wrong password") && !wrong.logged.contains("hunter2"));
        assert!(unknown.logged.contains("unknown") && !unknown.logged.contains('\n') && unknown.logged.len() < 400);
    }
}

#[test]
fn plain_follows_rfc_4616() {
    let passes = |token: &[u8]| server().begin("PLAIN").unwrap().step(token, &|_, _| None, 0).is_ok();
    assert!(passes(b"\0tim\0tanstaaftanstaaf") && passes(b"tim\0tim\0tanstaaftanstaaf"));
    for token in
        [&b"ursel\0tim\0tanstaaftanstaaf"[..], b"\0tim\0tanstaaftanstaaf\0", b"\0tim\0", b"\0\0x", b"\0\xff\0x", b""]
    {
        assert!(!passes(token), "{token:?}");
    }
}

#[test]
fn an_unknown_user_gets_a_stable_salt_of_the_usual_shape() {
    let salt_of = |user: &str| {
        let first = format!("n,,n={user},r=abc");
        let step = server().begin("SCRAM-SHA-256").unwrap().step(first.as_bytes(), &|_, _| None, 0);
        let Ok(Step::Challenge(challenge)) = step else { return None };
        let challenge = String::from_utf8(challenge).unwrap();
        BASE64_STANDARD.decode(challenge.split_once(",s=")?.1.strip_suffix(",i=4096")?).ok()
    };
    assert_eq!(salt_of("nobody"), salt_of("nobody"));
    assert_ne!(salt_of("nobody"), salt_of("other"));
    for salt in [salt_of(&"x".repeat(1024)).unwrap(), random_salt()] {
        assert!((20..=26).contains(&salt.len()) && salt.iter().all(|c| c.is_ascii_digit() || c.is_ascii_lowercase()));
    }
    assert_eq!([salt_of(""), salt_of(&"x".repeat(1025))], [None, None]);
}

#[test]
fn a_credential_can_be_made_of_empty_input() {
    assert_eq!(Hash::Sha512.credential(&[], Vec::new(), 0).stored_key.len(), 64);
    assert_eq!(Hash::Sha256.salt_password("", &[], 0).len(), 32);
}

#[test]
fn initial_users_come_in_every_form_of_kafka_storage() {
    let salted = BASE64_STANDARD.encode(Hash::Sha256.salt_password("two", b"salt", 8192));
    let users = initial_users(&format!(
        "'SCRAM-SHA-512=[name=a, password=\"o,n]e\"]' ,\n\
         SCRAM-SHA-256=[name=b,iterations=8192,salt=\"c2FsdA==\",saltedpassword={salted}]"
    ))
    .unwrap();
    assert_eq!(converse(&password_login("SCRAM-SHA-512", "a", "o,n]e"), &server(), &users).unwrap(), "a");
    assert_eq!(converse(&password_login("SCRAM-SHA-256", "b", "two"), &server(), &users).unwrap(), "b");
}

#[test]
fn bad_initial_users_are_refused_without_their_text() {
    for item in [
        "hunter2",
        "SCRAM-SHA-1=[name=a,password=hunter2]",
        "SCRAM-SHA-256=[name=a,password=hunter2",
        "SCRAM-SHA-256=[name=a,password=x,hunter2=y]",
        "SCRAM-SHA-256=[password=hunter2]",
        "SCRAM-SHA-256=[name=a]",
        "SCRAM-SHA-256=[name=a,password=]",
        "SCRAM-SHA-256=[name=a,password=hunter2,iterations=4095]",
        "SCRAM-SHA-256=[name=a,password=hunter2,iterations=16385]",
        "SCRAM-SHA-256=[name=a,salt=c2FsdA==,saltedpassword=hunter22]",
        "SCRAM-SHA-256=[name=first,password=hunter2]",
    ] {
        let error = message(initial_users(&format!("SCRAM-SHA-256=[name=first,password=x] {item}")));
        assert!(error.starts_with("quoll.add.scram, item 2") && !error.contains("hunter"), "{error}");
    }
}
