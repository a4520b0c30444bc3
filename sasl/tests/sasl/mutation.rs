//! Damaged tokens and settings cause refusals, never panics.

use quoll_sasl::{Server, Step, initial_users};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::fixtures::{
    NOW, PLAIN, bearer, claims, ec_key, es256, file, jwks, oauth_server, password_login, properties, public, url,
};
use crate::passwords::server;

const ROUNDS: usize = 2000;
const TELLING: [&str; 14] = ["\0", "\x01", ",", "=", ".", "\"", "\\", "/*", "//", "\n", ";", "]", "é", "=2"];

fn mutate(random: &mut StdRng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    let at = random.gen_range(0..bytes.len());
    match random.gen_range(0..4) {
        0 => bytes[at] ^= random.gen_range(1..=u8::MAX),
        1 => bytes.truncate(at),
        2 => _ = bytes.remove(at),
        _ => _ = bytes.splice(at..at, TELLING.choose(random).unwrap().bytes()),
    }
    bytes
}

#[test]
fn no_damaged_password_or_jwt_passes() {
    let (mut random, key, plain) = (StdRng::seed_from_u64(1), ec_key(), server());
    let oauth = oauth_server(&url(&file(&jwks(&[public(&key, "k")]))), &[]).unwrap();
    let jwt = es256(&key, "k", &claims());
    for (server, mechanism, token, secret) in [
        (&plain, "PLAIN", b"\0tim\0tanstaaftanstaaf".to_vec(), "tanstaaftanstaaf"),
        (&oauth, "OAUTHBEARER", bearer(&jwt), &jwt),
    ] {
        for _ in 0..ROUNDS {
            let damaged = mutate(&mut random, &token);
            let step = server.begin(mechanism).unwrap().step(&damaged, &|_, _| None, NOW * 1000);
            assert!(!matches!(step, Ok(Step::Done { .. })) || String::from_utf8_lossy(&damaged).contains(secret));
        }
    }
}

#[test]
fn no_scram_exchange_survives_a_damaged_message() {
    let (mut random, server, login) = (StdRng::seed_from_u64(2), server(), password_login("SCRAM-SHA-256", "a,b", "x"));
    let hash = quoll_sasl::Hash::Sha256;
    let credential = hash.credential(&hash.salt_password("x", b"salt", 4096), b"salt".into(), 4096);
    let mut completes = |damaged_turn| {
        let (mut attempt, mut exchange) = (login.begin(), server.begin(login.mechanism()).unwrap());
        let mut carry = |turn, token: Vec<u8>| if turn == damaged_turn { mutate(&mut random, &token) } else { token };
        let mut reply = Vec::new();
        for turn in [0, 2] {
            let token = carry(turn, attempt.step(&reply).ok()??);
            let (Step::Challenge(answer) | Step::Done { reply: answer, .. }) =
                exchange.step(&token, &|_, _| Some(credential.clone()), 0).ok()?;
            reply = carry(turn + 1, answer);
        }
        attempt.step(&reply).ok()
    };
    assert_eq!(completes(usize::MAX), Some(None));
    for round in 0..ROUNDS {
        assert_eq!(completes(round % 4), None, "round {round}");
    }
}

#[test]
fn no_error_about_damaged_settings_holds_the_password() {
    let mut random = StdRng::seed_from_u64(3);
    let jaas = format!("{PLAIN} required /* c */ user_a=\"hunter2\\\"hunter2\" user_b=hunter2; // c");
    for _ in 0..ROUNDS {
        let mut damage = |text: &str| String::from_utf8_lossy(&mutate(&mut random, text.as_bytes())).into_owned();
        let settings = properties(&[("sasl.enabled.mechanisms", "PLAIN"), ("sasl.jaas.config", &damage(&jaas))]);
        let users = damage("SCRAM-SHA-256=[name=a,password=\"hunter2\",iterations=1]");
        for error in [Server::new("CLIENT", &settings).err(), initial_users(&users).err()].into_iter().flatten() {
            assert!(!error.to_string().contains("hunt"), "{error}");
        }
    }
}
