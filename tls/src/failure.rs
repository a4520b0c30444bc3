//! Why a session failed, in words about the peer.

use openssl::ssl::{self, SslRef};
use openssl::x509::X509VerifyResult;
use openssl_sys::{X509_V_ERR_HOSTNAME_MISMATCH, X509_V_ERR_IP_ADDRESS_MISMATCH};

use crate::error::reason;
use crate::transport::NOT_TLS;

pub(crate) fn describe(error: &ssl::Error, ssl: &SslRef) -> String {
    let verdict = ssl.verify_result();
    if matches!(verdict.as_raw(), X509_V_ERR_HOSTNAME_MISMATCH | X509_V_ERR_IP_ADDRESS_MISMATCH) {
        return format!("its certificate is for another host: {verdict}");
    }
    if verdict != X509VerifyResult::OK {
        return format!("its certificate is not trusted: {verdict}");
    }
    let Some(errors) = error.ssl_error() else {
        return error.io_error().map_or_else(|| "it closed the TLS session".into(), ToString::to_string);
    };
    match reason(errors) {
        "wrong version number" => NOT_TLS.into(),
        "peer did not return a certificate" => "it presented no certificate".into(),
        "unsupported protocol" => "it supports none of the enabled TLS versions".into(),
        "no shared cipher" => "it supports none of the enabled cipher suites".into(),
        other => match other.split_once(" alert ") {
            Some((_, alert)) => format!("it refused the TLS session: {alert}"),
            None => format!("TLS error: {other}"),
        },
    }
}
