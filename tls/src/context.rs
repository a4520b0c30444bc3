//! OpenSSL's configuration, from the properties and the stores.

use std::ffi::{c_int, c_long};

use openssl::error::ErrorStack;
use openssl::ssl::{SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslSessionCacheMode, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::verify::X509VerifyFlags;

use crate::error::{Error, reason};
use crate::properties::{Properties, value};
use crate::protocols;
use crate::stores::{Identity, Stores};

const CLIENT_AUTH: &str = "ssl.client.auth";
const ENGINE_FACTORY: &str = "ssl.engine.factory.class";
const DEFAULT_ENGINE_FACTORY: &str = "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory";

const MAX_PEER_CHAIN_BYTES: c_long = 64 << 10;
/// Java's clients refuse a handshake message over 32 KiB.
const MAX_ISSUER_NAMES_BYTES: usize = 24 << 10;
/// From OpenSSL's `ssl.h`. The `openssl` crate wraps neither.
const SSL_CTRL_SET_MAX_CERT_LIST: c_int = 51;
const SSL_CTRL_SET_DH_AUTO: c_int = 118;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Server,
    Client,
}

pub(crate) fn build(properties: &Properties, stores: &Stores, role: Role) -> Result<SslContext, Error> {
    if let Some(class) = value(properties, ENGINE_FACTORY).filter(|&class| class != DEFAULT_ENGINE_FACTORY) {
        return Err(Error::new(ENGINE_FACTORY, format!("the Java class {class} cannot be run; unset it")));
    }
    let mut builder = new_builder().map_err(Error::library)?;
    protocols::configure(&mut builder, properties, role)?;
    let verify_mode = verify_mode(properties, role)?;
    builder.set_verify(verify_mode);

    if let Some(key_store) = &stores.keys {
        present(&mut builder, key_store.identity(properties)?).map_err(|errors| {
            key_store.error(format!("OpenSSL refuses it ({}); issue a stronger key or certificate", reason(&errors)))
        })?;
    } else if role == Role::Server {
        let problem = "a TLS listener needs a key store; set this, or ssl.keystore.key and its certificate chain";
        return Err(Error::new("ssl.keystore.location", problem));
    }

    match &stores.trust {
        Some(trust_store) => trust(&mut builder, trust_store.anchors(properties)?, role),
        None if verify_mode == SslVerifyMode::NONE => Ok(()),
        None => builder.set_default_verify_paths(),
    }
    .map_err(Error::library)?;
    Ok(builder.build())
}

fn new_builder() -> Result<SslContextBuilder, ErrorStack> {
    let mut builder = SslContextBuilder::new(SslMethod::tls())?;
    builder
        .set_options(SslOptions::CIPHER_SERVER_PREFERENCE | SslOptions::NO_COMPRESSION | SslOptions::NO_RENEGOTIATION);
    builder.set_mode(SslMode::RELEASE_BUFFERS | SslMode::AUTO_RETRY | SslMode::NO_AUTO_CHAIN);
    // A resumed session would skip a trust store that has been reloaded since.
    builder.set_options(SslOptions::NO_TICKET);
    builder.set_session_cache_mode(SslSessionCacheMode::OFF);
    builder.set_num_tickets(0)?;
    // As in Java, every trusted certificate is an anchor, not only the roots.
    builder.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    for (command, argument) in [(SSL_CTRL_SET_MAX_CERT_LIST, MAX_PEER_CHAIN_BYTES), (SSL_CTRL_SET_DH_AUTO, 1)] {
        // SAFETY: the context is alive and not yet shared, and these commands take a number and no pointer.
        unsafe { openssl_sys::SSL_CTX_ctrl(builder.as_ptr(), command, argument, std::ptr::null_mut()) };
    }
    Ok(builder)
}

fn verify_mode(properties: &Properties, role: Role) -> Result<SslVerifyMode, Error> {
    if role == Role::Client {
        return Ok(SslVerifyMode::PEER);
    }
    match value(properties, CLIENT_AUTH).unwrap_or("none").to_ascii_lowercase().as_str() {
        "none" => Ok(SslVerifyMode::NONE),
        "requested" => Ok(SslVerifyMode::PEER),
        "required" => Ok(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT),
        other => Err(Error::new(CLIENT_AUTH, format!("{other} is unknown; use none, requested or required"))),
    }
}

fn present(builder: &mut SslContextBuilder, identity: Identity) -> Result<(), ErrorStack> {
    builder.set_certificate(&identity.certificate)?;
    builder.set_private_key(&identity.key)?;
    identity.issuers.into_iter().try_for_each(|issuer| builder.add_extra_chain_cert(issuer))
}

fn trust(builder: &mut SslContextBuilder, anchors: Vec<X509>, role: Role) -> Result<(), ErrorStack> {
    let mut names_bytes = 0;
    for anchor in &anchors {
        names_bytes += size_of::<u16>() + anchor.subject_name().to_der()?.len();
    }
    // A client with several certificates picks one by these names.
    if role == Role::Server && names_bytes <= MAX_ISSUER_NAMES_BYTES {
        anchors.iter().try_for_each(|anchor| builder.add_client_ca(anchor))?;
    }
    anchors.into_iter().try_for_each(|anchor| builder.cert_store_mut().add_cert(anchor))
}
