//! The client's side: whom to log in as, and one attempt at it.

use std::mem;
use std::sync::Arc;

use crate::error::quoted;
use crate::jaas::Entry;
use crate::mechanism::Mechanism;
use crate::names::check_user;
use crate::settings::{Settings, value};
use crate::{Error, Properties, oauth, scram};

/// A mechanism, and the secret to log in with.
pub struct Login {
    mechanism: Mechanism,
    secret: Secret,
}

#[derive(Clone)]
enum Secret {
    Plain { message: Vec<u8> },
    Scram(Arc<scram::Account>),
    OAuth(Arc<oauth::Tokens>),
}

impl Login {
    /// From a Java client's or librdkafka's properties.
    pub fn client(properties: &Properties) -> Result<Self, Error> {
        let name = value(properties, "sasl.mechanism").or_else(|| value(properties, "sasl.mechanisms"));
        let settings = Settings::new(properties, Mechanism::parse("sasl.mechanism", name)?)?;
        Self::new(settings, &Entry::of_client(settings)?)
    }

    /// For a node to log in to others as its own JAAS entry for `listener` says.
    pub fn node(listener: &str, mechanism: &str, properties: &Properties) -> Result<Self, Error> {
        let name = Some(mechanism.trim()).filter(|name| !name.is_empty());
        Mechanism::parse("sasl.mechanism.inter.broker.protocol or sasl.mechanism.controller.protocol", name)
            .and_then(|mechanism| Settings::new(properties, mechanism))
            .and_then(|settings| Self::new(settings, &Entry::of_listener(listener, settings)?))
            .map_err(|error| Error(format!("to log in to other nodes on listener {listener}: {error}")))
    }

    fn new(settings: Settings, entry: &Entry) -> Result<Self, Error> {
        let secret = match settings.mechanism {
            Mechanism::Plain => {
                let (user, password) = user_and_password(settings.mechanism, entry)?;
                Secret::Plain { message: format!("\0{user}\0{password}").into_bytes() }
            }
            Mechanism::Scram(hash) => {
                if entry.get("tokenauth").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
                    let origin = &entry.origin;
                    return Err(Error(format!("delegation tokens are not supported; remove tokenauth from {origin}")));
                }
                let (user, password) = user_and_password(settings.mechanism, entry)?;
                Secret::Scram(Arc::new(scram::Account::new(hash, user, password)))
            }
            Mechanism::OAuthBearer => Secret::OAuth(Arc::new(oauth::Tokens::new(settings, entry)?)),
        };
        Ok(Self { mechanism: settings.mechanism, secret })
    }

    pub fn mechanism(&self) -> &'static str {
        self.mechanism.name()
    }

    pub fn begin(self: &Arc<Self>) -> Attempt {
        Attempt(State::Begun(self.secret.clone()))
    }
}

fn user_and_password(mechanism: Mechanism, entry: &Entry) -> Result<(&str, &str), Error> {
    let (Some(user), Some(password)) = (entry.get("username"), entry.get("password")) else {
        return Err(Error(format!(
            "{} needs a username and a password; set both in {}",
            mechanism.name(),
            entry.origin
        )));
    };
    check_user(user).map_err(|cause| Error(format!("{cause}; correct it in {}", entry.origin)))?;
    Ok((user, password))
}

/// The client's side of one login.
pub struct Attempt(State);

enum State {
    Begun(Secret),
    SentPassword,
    SentName(scram::Greeted),
    SentProof(scram::ServerSignature),
    SentToken(Arc<oauth::Tokens>),
    Failed(Error),
    Over,
}

impl Attempt {
    /// Takes the server's reply, or nothing at first, and gives the next token to send, or `None` once logged in.
    ///
    /// It may block.
    pub fn step(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let (state, token) = match mem::replace(&mut self.0, State::Over) {
            State::Begun(Secret::Plain { message }) => (State::SentPassword, message),
            State::SentPassword => return Ok(None),
            State::Begun(Secret::Scram(account)) => {
                let (greeted, message) = scram::Greeted::new(account, scram::random_text());
                (State::SentName(greeted), message)
            }
            State::SentName(greeted) => {
                let (signature, message) = greeted.prove(challenge)?;
                (State::SentProof(signature), message)
            }
            State::SentProof(signature) => return signature.verify(challenge).map(|()| None),
            State::Begun(Secret::OAuth(tokens)) => {
                let message = tokens.first_message()?;
                (State::SentToken(tokens), message)
            }
            State::SentToken(_) if challenge.is_empty() => return Ok(None),
            State::SentToken(tokens) => {
                tokens.note_refusal();
                let answer = quoted(&String::from_utf8_lossy(challenge));
                let error = Error(format!("the server refused the OAuth token with {answer}; its log says why"));
                (State::Failed(error), oauth::SEPARATOR.into())
            }
            State::Failed(error) => return Err(error),
            State::Over => return Err(Error("this SASL login is already over; begin another".into())),
        };
        self.0 = state;
        Ok(Some(token))
    }
}
