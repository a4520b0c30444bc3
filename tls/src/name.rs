//! Distinguished names as Java prints them, because ACLs and mapping rules are written against that form.

use asn1_rs::{Any, Class, FromBer, Oid, Tag};
use openssl::x509::X509NameRef;

const STRING_TAGS: [Tag; 6] =
    [Tag::Utf8String, Tag::PrintableString, Tag::T61String, Tag::Ia5String, Tag::GeneralString, Tag::BmpString];

pub(crate) fn java_name(name: &X509NameRef) -> Option<String> {
    let der = name.to_der().ok()?;
    let mut parts = Vec::new();
    for set in elements(Any::from_ber(&der).ok()?.1.data)?.iter().rev() {
        let attributes: Option<Vec<_>> = elements(set.data)?.iter().map(|pair| attribute(pair.data)).collect();
        parts.push(attributes?.join("+"));
    }
    Some(parts.join(","))
}

fn elements(mut encoded: &[u8]) -> Option<Vec<Any<'_>>> {
    let mut elements = Vec::new();
    while !encoded.is_empty() {
        let (rest, element) = Any::from_ber(encoded).ok()?;
        elements.push(element);
        encoded = rest;
    }
    Some(elements)
}

fn attribute(pair: &[u8]) -> Option<String> {
    let (encoded_value, oid) = Oid::from_ber(pair).ok()?;
    let (_, value) = Any::from_ber(encoded_value).ok()?;
    let oid = oid.to_id_string();
    let is_string = value.class() == Class::Universal && STRING_TAGS.contains(&value.tag());
    Some(match keyword(&oid) {
        // Java 17 takes every kind of string for UTF-8.
        Some(keyword) if is_string => format!("{keyword}={}", escape(&String::from_utf8_lossy(value.data))),
        keyword => {
            let hex: String = encoded_value.iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{}=#{hex}", keyword.unwrap_or(&oid))
        }
    })
}

fn keyword(oid: &str) -> Option<&'static str> {
    Some(match oid {
        "2.5.4.3" => "CN",
        "2.5.4.6" => "C",
        "2.5.4.7" => "L",
        "2.5.4.8" => "ST",
        "2.5.4.9" => "STREET",
        "2.5.4.10" => "O",
        "2.5.4.11" => "OU",
        "0.9.2342.19200300.100.1.1" => "UID",
        "0.9.2342.19200300.100.1.25" => "DC",
        _ => return None,
    })
}

fn escape(text: &str) -> String {
    const PADDING: [char; 2] = [' ', '\r'];
    let unpadded = text.len() - text.trim_start_matches(PADDING).len()..text.trim_end_matches(PADDING).len();
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        match character {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(character) || !unpadded.contains(&at) => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
