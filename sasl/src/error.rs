//! What goes wrong, in words that hold no secret.

const MAX_QUOTED_CHARS: usize = 200;

/// One line that names the setting or file, the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// Why a client was refused.
#[derive(Debug)]
pub struct Failure {
    /// For the client. It is the same for a wrong password and an unknown user.
    pub told: String,
    /// The true reason, for the operator.
    pub logged: String,
}

impl Failure {
    pub(crate) fn new(told: impl Into<String>, logged: impl Into<String>) -> Self {
        Self { told: told.into(), logged: logged.into() }
    }

    /// In the words that Kafka uses when it gives no reason.
    pub(crate) fn invalid_credentials(mechanism: &str, logged: impl Into<String>) -> Self {
        let told = "Authentication failed during authentication due to invalid credentials with SASL mechanism";
        Self::new(format!("{told} {mechanism}"), logged)
    }
}

/// Makes text that a peer chose safe to log.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_QUOTED_CHARS).collect::<String>())
}
