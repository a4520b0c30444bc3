//! The first request to a cluster. A listener that expects another protocol only hangs up, so the cause is inferred.

use std::time::Duration;

use anyhow::{Result, bail};
use quoll_io::runtime::{Native, Runtime};
use quoll_net::client::{Address, Cluster, Error};
use quoll_wire::ResponseError::{IllegalSaslState, SaslAuthenticationFailed, UnsupportedSaslMechanism};

use super::config::{Config, Protocol};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const HANGUPS: [&str; 5] =
    ["closed the connection", "reset by peer", "Broken pipe", "a frame claims", "does not speak TLS"];

/// Later requests are retried, and a mistyped address or password should not have to wait for that.
pub(crate) async fn reach(config: &Config, request_timeout: Duration) -> Result<Cluster<Native>> {
    let cluster = config.client.cluster(request_timeout);
    let Err(error) = cluster.refresh_brokers().await else { return Ok(cluster) };
    let advice = match &error {
        Error::Unreachable { address, reason } | Error::Protocol { address, reason } => {
            if HANGUPS.iter().any(|words| reason.contains(words)) {
                after_hangup(&cluster, address, config.protocol).await
            } else if reason.contains("is not trusted") {
                "set ssl.truststore.location to its issuer's certificate"
            } else if reason.contains("is for another host") {
                "reach it by a name that its certificate has"
            } else if reason.contains("refused the TLS session") {
                "it may want a client certificate that it trusts: check ssl.keystore.location"
            } else {
                bail!(error)
            }
        }
        Error::Refused { code: SaslAuthenticationFailed, .. } => "check the user, the password and sasl.mechanism",
        Error::Refused { code: UnsupportedSaslMechanism, .. } => "set sasl.mechanism to one of those",
        Error::Refused { code: IllegalSaslState, .. } => "the listener probably has no SASL: check security.protocol",
        _ => bail!(error),
    };
    bail!("{error}; {advice} (see --command-config)")
}

async fn after_hangup(cluster: &Cluster<Native>, address: &Address, protocol: Protocol) -> &'static str {
    // A listener tells its versions before a login, but not before TLS.
    let wants_login = !protocol.uses_sasl && cluster.open(address, Native::now() + PROBE_TIMEOUT).await.is_ok();
    match (wants_login, protocol.uses_tls) {
        (true, false) => "the listener probably wants a login: set security.protocol=SASL_PLAINTEXT",
        (true, true) => "the listener probably wants a login: set security.protocol=SASL_SSL",
        (false, false) => "the listener probably uses TLS: set security.protocol=SSL or SASL_SSL",
        (false, true) => "the listener probably has no TLS, or wants a client certificate: check security.protocol",
    }
}
