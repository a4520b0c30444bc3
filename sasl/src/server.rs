//! A listener's mechanisms, and the server's side of one login.

use std::mem;
use std::sync::Arc;

use crate::jaas::Entry;
use crate::mechanism::Mechanism;
use crate::settings::{Settings, list, value};
use crate::{Credential, Error, Failure, Hash, Properties, oauth, plain, scram};

const ENABLED_MECHANISMS: &str = "sasl.enabled.mechanisms";

/// The mechanisms of one listener.
pub struct Server {
    enabled: Vec<(Mechanism, Checker)>,
}

#[derive(Clone)]
enum Checker {
    Plain(Arc<plain::Users>),
    Scram(Hash),
    OAuth(Arc<oauth::Validator>),
}

impl Server {
    /// Blocks to read the JAAS file and fetch the JWKS.
    pub fn new(listener: &str, properties: &Properties) -> Result<Self, Error> {
        Ok(Self { enabled: enabled_checkers(listener, properties)? })
    }

    pub fn mechanisms(&self) -> Vec<&'static str> {
        self.enabled.iter().map(|(mechanism, _)| mechanism.name()).collect()
    }

    /// `None` if the mechanism is not enabled.
    pub fn begin(&self, mechanism: &str) -> Option<Exchange> {
        let (mechanism, checker) = self.enabled.iter().find(|(enabled, _)| enabled.name() == mechanism)?;
        Some(Exchange { mechanism: *mechanism, decoy_key: Vec::new(), state: State::Begun(checker.clone()) })
    }

    /// Refreshes the JWKS if that is due. It blocks, but no exchange waits for it. Call it every few seconds.
    pub fn upkeep(&self) -> Result<(), Error> {
        self.enabled.iter().try_for_each(|(_, checker)| match checker {
            Checker::OAuth(validator) => validator.upkeep(),
            Checker::Plain(_) | Checker::Scram(_) => Ok(()),
        })
    }
}

fn enabled_checkers(listener: &str, properties: &Properties) -> Result<Vec<(Mechanism, Checker)>, Error> {
    let mut names = list(value(properties, ENABLED_MECHANISMS));
    let mut mechanisms = vec![Mechanism::parse(ENABLED_MECHANISMS, names.next())?];
    for name in names {
        let mechanism = Mechanism::parse(ENABLED_MECHANISMS, Some(name))?;
        if !mechanisms.contains(&mechanism) {
            mechanisms.push(mechanism);
        }
    }
    let has_several = mechanisms.len() > 1;
    let with_checker = |mechanism| {
        let settings = Settings::new(properties, mechanism)?;
        let entry = Entry::of_listener(listener, settings)?;
        let checker = match mechanism {
            Mechanism::Plain => Checker::Plain(Arc::new(plain::Users::new(&entry, has_several)?)),
            Mechanism::Scram(hash) => Checker::Scram(hash),
            Mechanism::OAuthBearer => Checker::OAuth(Arc::new(oauth::Validator::new(settings, &entry)?)),
        };
        Ok((mechanism, checker))
    };
    mechanisms.into_iter().map(with_checker).collect()
}

/// The server's side of one login.
pub struct Exchange {
    mechanism: Mechanism,
    decoy_key: Vec<u8>,
    state: State,
}

enum State {
    Begun(Checker),
    AwaitingProof(scram::Challenged),
    /// RFC 7628 has the client acknowledge an error before the exchange fails.
    Refused(Failure),
    Over,
}

pub enum Step {
    /// Send this, and pass on the client's answer.
    Challenge(Vec<u8>),
    /// Send `reply`; the client is `user` until `expires_ms`, which is still to come.
    Done { reply: Vec<u8>, user: String, expires_ms: Option<i64> },
}

impl Exchange {
    /// The secret from which SCRAM makes up an unknown user's salt. Without one that all nodes share and keep, comparing
    /// their answers would tell which users exist.
    pub fn with_decoy_key(self, key: &[u8]) -> Self {
        Self { decoy_key: key.to_vec(), ..self }
    }

    /// Takes the client's next token. It is quick, and does no I/O. `credential` looks up a SCRAM user.
    pub fn step(
        &mut self,
        token: &[u8],
        credential: &dyn Fn(Hash, &str) -> Option<Credential>,
        now_ms: i64,
    ) -> Result<Step, Failure> {
        match mem::replace(&mut self.state, State::Over) {
            State::Begun(Checker::Plain(users)) => users.check(token),
            State::Begun(Checker::Scram(hash)) => {
                let (challenged, challenge) =
                    scram::Challenged::new(hash, token, credential, &self.decoy_key, &scram::random_text())?;
                self.state = State::AwaitingProof(challenged);
                Ok(Step::Challenge(challenge))
            }
            State::AwaitingProof(challenged) => challenged.check_proof(token, credential),
            State::Begun(Checker::OAuth(validator)) => {
                let bearer = oauth::Bearer::parse(token)?;
                match validator.validate(bearer.token, now_ms) {
                    Ok(identity) => bearer.accept(identity),
                    Err(cause) => {
                        self.state = State::Refused(Failure::new(oauth::INVALID_TOKEN, cause));
                        Ok(Step::Challenge(oauth::INVALID_TOKEN.into()))
                    }
                }
            }
            State::Refused(failure) => Err(failure),
            State::Over => Err(Failure::invalid_credentials(self.mechanism.name(), "the exchange is already over")),
        }
    }
}
