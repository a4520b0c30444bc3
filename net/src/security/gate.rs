//! What one listener asks of those who connect.

use std::error::Error;

use quoll_core::access::Requester;
use quoll_core::settings::{ListenerSecurity, quote};
use quoll_io::runtime::Runtime;
use quoll_sasl::Server;
use quoll_tls::{PrincipalRules, Tls};

use crate::api::Hangup;
use crate::stream::Wire;

pub(crate) struct Gate {
    pub(crate) settings: ListenerSecurity,
    pub(crate) tls: Option<Tls>,
    pub(crate) sasl: Option<Server>,
    /// `None` unless certificates name the users.
    rules: Option<PrincipalRules>,
}

impl Gate {
    pub(super) fn load(listener: &str, settings: &ListenerSecurity) -> Result<Self, Box<dyn Error>> {
        let properties = &settings.properties.0;
        let rules = properties.get("ssl.principal.mapping.rules").filter(|rules| !rules.is_empty());
        let rules = || PrincipalRules::parse(rules.map_or("DEFAULT", String::as_str));
        Ok(Self {
            tls: settings.uses_tls.then(|| Tls::server(properties)).transpose()?,
            sasl: settings.uses_sasl.then(|| Server::new(listener, properties)).transpose()?,
            rules: (settings.uses_tls && !settings.uses_sasl).then(rules).transpose()?,
            settings: settings.clone(),
        })
    }

    /// Passes TLS, and returns who the client is until it logs in.
    pub(crate) async fn enter<R: Runtime>(&self, socket: R::Stream) -> Result<(Wire<R>, String), Hangup> {
        let Some(tls) = &self.tls else { return Ok((Wire::plain(socket), Requester::ANONYMOUS.to_owned())) };
        let wire = Wire::secure(socket, tls.accept()?).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => Hangup::Stranger(format!("no TLS session: {error}")),
            _ => error.into(),
        })?;
        let user = match self.rules.as_ref().and_then(|rules| Some((rules, wire.peer_name()?))) {
            None => Requester::ANONYMOUS.to_owned(),
            Some((rules, subject)) => rules.apply(&subject).ok_or_else(|| {
                Hangup::Stranger(format!("ssl.principal.mapping.rules has no rule for {}", quote(&subject)))
            })?,
        };
        Ok((wire, user))
    }
}
