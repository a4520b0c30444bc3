//! The mechanisms, and the login module that configures each.

use crate::error::quoted;
use crate::{Error, Hash};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(Hash),
    OAuthBearer,
}

impl Mechanism {
    pub(crate) const ALL: [Self; 4] =
        [Self::Plain, Self::Scram(Hash::Sha256), Self::Scram(Hash::Sha512), Self::OAuthBearer];

    /// From a value of `setting`. If there is none, Kafka means GSSAPI.
    pub(crate) fn parse(setting: &str, name: Option<&str>) -> Result<Self, Error> {
        let cause = match name {
            None => "is not set, which means GSSAPI, and Kerberos is not supported".to_owned(),
            Some(name) if name.eq_ignore_ascii_case("GSSAPI") => "names GSSAPI, and Kerberos is not supported".into(),
            Some(name) => match Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)) {
                Some(known) => return Ok(known),
                None => format!("names the unknown mechanism {}", quoted(name)),
            },
        };
        Err(Error(format!("{setting} {cause}; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(hash) => hash.mechanism(),
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    pub(crate) fn login_module(self) -> &'static str {
        match self {
            Self::Plain => "org.apache.kafka.common.security.plain.PlainLoginModule",
            Self::Scram(_) => "org.apache.kafka.common.security.scram.ScramLoginModule",
            Self::OAuthBearer => "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
        }
    }
}
