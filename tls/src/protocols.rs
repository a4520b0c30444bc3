//! Which versions and cipher suites are offered.

use openssl::ssl::{SslContextBuilder, SslVersion, cipher_name};

use crate::context::Role;
use crate::error::Error;
use crate::properties::{Properties, list, value};

const ENABLED: &str = "ssl.enabled.protocols";
const PROTOCOL: &str = "ssl.protocol";
const SUITES: &str = "ssl.cipher.suites";

/// Fastest first.
const DEFAULT_SUITES: [&str; 9] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
];
/// Old files still list these, and Java ignores them too.
const RETIRED_VERSIONS: [&str; 5] = ["SSLv2", "SSLv2Hello", "SSLv3", "TLSv1", "TLSv1.1"];

struct Versions {
    tls12: bool,
    tls13: bool,
}

pub(crate) fn configure(builder: &mut SslContextBuilder, properties: &Properties, role: Role) -> Result<(), Error> {
    let enabled = enabled_versions(properties, role)?;
    let mut suites = list(properties, SUITES);
    if suites.is_empty() {
        suites.extend(DEFAULT_SUITES);
    }
    // Only the names of TLS 1.3's suites are the same in OpenSSL.
    let (suites13, suites12): (Vec<_>, Vec<_>) =
        suites.into_iter().filter_map(openssl_name).partition(|name| name.starts_with("TLS_"));
    let tls12 = enabled.tls12 && !suites12.is_empty() && builder.set_cipher_list(&suites12.join(":")).is_ok();
    let tls13 = enabled.tls13 && !suites13.is_empty() && builder.set_ciphersuites(&suites13.join(":")).is_ok();
    if !tls12 && !tls13 {
        let problem = "none is usable with the enabled protocols; unset it, or list suites such as \
                       TLS_AES_128_GCM_SHA256 (TLSv1.3) and TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 (TLSv1.2)";
        return Err(Error::new(SUITES, problem));
    }
    let oldest = if tls12 { SslVersion::TLS1_2 } else { SslVersion::TLS1_3 };
    let newest = if tls13 { SslVersion::TLS1_3 } else { SslVersion::TLS1_2 };
    builder.set_min_proto_version(Some(oldest)).map_err(Error::library)?;
    builder.set_max_proto_version(Some(newest)).map_err(Error::library)
}

fn enabled_versions(properties: &Properties, role: Role) -> Result<Versions, Error> {
    let listed = list(properties, ENABLED);
    let mut versions = Versions { tls12: listed.is_empty(), tls13: listed.is_empty() };
    for version in listed {
        match version {
            "TLSv1.2" => versions.tls12 = true,
            "TLSv1.3" => versions.tls13 = true,
            _ if RETIRED_VERSIONS.contains(&version) => {}
            _ => return Err(Error::new(ENABLED, format!("{version} is unknown; list TLSv1.2, TLSv1.3 or both"))),
        }
    }
    // In Java this setting holds back only clients.
    match (value(properties, PROTOCOL).unwrap_or("TLS").to_ascii_uppercase().as_str(), role) {
        ("TLS" | "SSL" | "TLSV1.3", _) | ("TLSV1" | "TLSV1.1" | "TLSV1.2", Role::Server) => {}
        ("TLSV1.2", Role::Client) => versions.tls13 = false,
        (other, _) => return Err(Error::new(PROTOCOL, format!("{other} is not supported; use TLSv1.2 or TLSv1.3"))),
    }
    if !versions.tls12 && !versions.tls13 {
        return Err(Error::new(
            ENABLED,
            format!("no version is left; list TLSv1.2, or TLSv1.3 if {PROTOCOL} allows it"),
        ));
    }
    Ok(versions)
}

/// `None` for a suite that is unknown, or that does not both encrypt and authenticate by certificate.
fn openssl_name(suite: &str) -> Option<&'static str> {
    let refused = ["\0", "_NULL_", "_anon_", "_PSK_", "_SRP_", "_SCSV", "TLS_SHA"].iter().any(|it| suite.contains(it));
    (!refused).then(|| cipher_name(suite)).filter(|&name| name != "(NONE)")
}
