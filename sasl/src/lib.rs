//! Both sides of SASL PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER, configured as Kafka is.
//!
//! The mechanisms are state machines over tokens. Framing and threads are the caller's.

mod error;
mod jaas;
mod login;
mod mechanism;
mod names;
mod oauth;
mod plain;
mod scram;
mod server;
mod settings;

pub use error::{Error, Failure};
pub use login::{Attempt, Login};
pub use scram::{Credential, Hash, initial_users, random_salt};
pub use server::{Exchange, Server, Step};
pub use settings::Properties;
