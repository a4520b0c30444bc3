//! Users in the syntax of `kafka-storage format --add-scram`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Credential, Hash, MIN_ITERATIONS, random_salt};
use crate::Error;
use crate::names::check_user;

const KEYS: [&str; 5] = ["name", "password", "iterations", "salt", "saltedpassword"];
const ITERATIONS: RangeInclusive<u32> = MIN_ITERATIONS..=16384;
const SHAPE: &str = "expected the form SCRAM-SHA-256=[name=alice,password=secret], with quotes around odd values";

type Fields<'a> = BTreeMap<&'a str, &'a str>;

/// From the value of `quoll.add.scram`, such as `SCRAM-SHA-256=[name=alice,password=secret]`. Slow.
pub fn initial_users(text: &str) -> Result<Vec<(String, Hash, Credential)>, Error> {
    let mut users: Vec<(String, Hash, Credential)> = Vec::new();
    let mut rest = text;
    loop {
        // Items come with the quotes that a shell needs around them.
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || ",;'\"".contains(c));
        if rest.is_empty() {
            return Ok(users);
        }
        let refuse = |cause| Error(format!("quoll.add.scram, item {}: {cause}", users.len() + 1));
        let (hash, fields) = take_item(&mut rest).map_err(refuse)?;
        let name = *fields.get("name").ok_or_else(|| refuse("there is no name; add name="))?;
        check_user(name).map_err(refuse)?;
        if users.iter().any(|(earlier, earlier_hash, _)| earlier == name && *earlier_hash == hash) {
            return Err(refuse("an earlier item has the same name and mechanism; remove one"));
        }
        let credential = credential(hash, &fields).map_err(refuse)?;
        users.push((name.to_owned(), hash, credential));
    }
}

fn take_item<'a>(rest: &mut &'a str) -> Result<(Hash, Fields<'a>), &'static str> {
    let (mechanism, list) = rest.split_once('=').ok_or(SHAPE)?;
    let hash = Hash::from_mechanism(mechanism.trim()).ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")?;
    *rest = list.trim_start().strip_prefix('[').ok_or(SHAPE)?;
    let mut fields = Fields::new();
    loop {
        let (key, after_key) = rest.split_once('=').ok_or(SHAPE)?;
        if !KEYS.contains(&key.trim()) {
            return Err("expected name, password, iterations, salt or saltedpassword; quote values that hold , or ]");
        }
        let (value, after_value) = split_value(after_key.trim_start()).ok_or(SHAPE)?;
        if fields.insert(key.trim(), value).is_some() {
            return Err("a key is given twice; remove one");
        }
        if let Some(after_item) = after_value.strip_prefix(']') {
            *rest = after_item;
            return Ok((hash, fields));
        }
        *rest = after_value.strip_prefix(',').ok_or(SHAPE)?;
    }
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    match text.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').map(|(value, after)| (value, after.trim_start())),
        None => text.find([',', ']']).map(|end| (text[..end].trim_end(), &text[end..])),
    }
}

fn credential(hash: Hash, fields: &Fields) -> Result<Credential, &'static str> {
    let iterations = fields.get("iterations").map_or(Some(MIN_ITERATIONS), |count| count.parse().ok());
    let iterations = iterations.filter(|count| ITERATIONS.contains(count)).ok_or("iterations must be 4096 to 16384")?;
    let decode = |text: &str| BASE64_STANDARD.decode(text).ok().filter(|bytes| !bytes.is_empty());
    let salt = fields.get("salt").map_or_else(|| Some(random_salt()), |salt| decode(salt));
    let salt = salt.ok_or("salt must be base64, and not empty")?;
    let salted = match (fields.get("password"), fields.get("saltedpassword")) {
        (Some(&""), None) => return Err("the password must not be empty"),
        (Some(password), None) => hash.salt_password(password, &salt, iterations),
        (None, Some(_)) if !fields.contains_key("salt") => return Err("saltedpassword needs its salt; add salt="),
        (None, Some(salted)) => decode(salted)
            .filter(|salted| salted.len() == hash.output_bytes())
            .ok_or("saltedpassword must be base64 of 32 bytes for SCRAM-SHA-256, or 64 for SCRAM-SHA-512")?,
        _ => return Err("give either password or saltedpassword"),
    };
    Ok(hash.credential(&salted, salt, iterations))
}
