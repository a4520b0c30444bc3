//! TLS sessions without I/O, configured by Kafka's `ssl.*` properties.

mod context;
mod error;
mod failure;
mod java_regex;
mod name;
mod principal;
mod properties;
mod protocols;
mod session;
mod stores;
mod tls;
mod transport;

pub use error::Error;
pub use principal::PrincipalRules;
pub use properties::Properties;
pub use session::Session;
pub use stores::trusted_certificates;
pub use tls::Tls;
