//! OAUTHBEARER (RFC 7628) with signed JWTs.

mod endpoint;
mod jwks;
mod keys;
mod message;
mod tokens;
mod validator;

pub(crate) use message::{Bearer, INVALID_TOKEN, SEPARATOR};
pub(crate) use tokens::Tokens;
pub(crate) use validator::Validator;
