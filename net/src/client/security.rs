//! Opens a connection through TLS and SASL. Clients and other nodes do so alike.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use quoll_io::runtime::Runtime;
use quoll_sasl::Login;
use quoll_tls::Tls;
use quoll_wire::client::{decode_response, encode_request};
use quoll_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use quoll_wire::protocol::{Request, StrBytes};

use super::{Address, Error};
use crate::frames::{FrameReader, dial, write_chunks};
use crate::stream::Wire;

/// Of both SASL requests. Kafka has had it since 2.2.
const VERSION: i16 = 1;
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// How to reach a broker. The default is plaintext.
#[derive(Clone, Default)]
pub struct Security {
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) login: Option<Arc<Login>>,
}

struct Talk<'a, R: Runtime> {
    wire: Wire<R>,
    address: &'a Address,
    client_id: &'a str,
}

impl Security {
    /// From a Kafka client's properties, with their names in lower case. It reads the files that they name.
    pub fn from_properties(properties: &BTreeMap<String, String>) -> Result<Self, String> {
        let protocol = properties.get("security.protocol").map(|protocol| protocol.to_ascii_uppercase());
        let (uses_tls, uses_sasl) = match protocol.as_deref().unwrap_or_default() {
            "" | "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            _ => return Err("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL".into()),
        };
        let tls = uses_tls.then(|| Tls::client(properties)).transpose().map_err(|error| error.to_string())?;
        let login = uses_sasl.then(|| Login::client(properties)).transpose().map_err(|error| error.to_string())?;
        Ok(Self { tls: tls.map(Arc::new), login: login.map(Arc::new) })
    }

    pub(crate) async fn open<R: Runtime>(&self, address: &Address, client_id: &str) -> Result<Wire<R>, Error> {
        let connect = async {
            let socket = dial::<R>(&address.host, address.port).await?;
            match &self.tls {
                Some(tls) => Wire::secure(socket, tls.connect(&address.host)?).await,
                None => Ok(Wire::plain(socket)),
            }
        };
        let talk = Talk { wire: connect.await.map_err(|error| Error::of_io(address, &error))?, address, client_id };
        if let Some(login) = &self.login {
            Box::pin(talk.log_in(login)).await?;
        }
        Ok(talk.wire)
    }
}

impl<R: Runtime> Talk<'_, R> {
    async fn log_in(&self, login: &Arc<Login>) -> Result<(), Error> {
        let offer = self.ask(&SaslHandshakeRequest::default().with_mechanism(login.mechanism().into())).await?;
        let offered = Vec::from_iter(offer.mechanisms.iter().map(StrBytes::as_str));
        let message = format!("cannot log in with {}; the listener offers {offered:?}", login.mechanism());
        Error::check(offer.error_code, Some(&message.into()))?;
        let (mut attempt, mut challenge) = (login.begin(), Bytes::new());
        loop {
            let stepped = R::unblock(move || (attempt.step(&challenge), attempt)).await;
            let (token, next) = stepped.map_err(|error| Error::of_io(self.address, &error))?;
            let Some(token) = token.map_err(|error| self.misspoke(error))? else { return Ok(()) };
            let answer = self.ask(&SaslAuthenticateRequest::default().with_auth_bytes(token.into())).await?;
            Error::check(answer.error_code, answer.error_message.as_ref())?;
            (attempt, challenge) = (next, answer.auth_bytes);
        }
    }

    /// A broker sends nothing unasked, so nothing is left in the reader.
    async fn ask<T: Request>(&self, request: &T) -> Result<T::Response, Error> {
        let frame = encode_request(0, self.client_id, VERSION, request).map_err(|error| self.misspoke(error))?;
        let exchange = async {
            write_chunks(&self.wire, &mut [frame].into()).await?;
            FrameReader::default().next(&self.wire, MAX_ANSWER_BYTES).await
        };
        let answer = exchange.await.map_err(|error: io::Error| Error::of_io(self.address, &error))?;
        decode_response::<T>(VERSION, answer).map(|(_, response)| response).map_err(|error| self.misspoke(error))
    }

    fn misspoke(&self, reason: impl ToString) -> Error {
        Error::Protocol { address: self.address.clone(), reason: reason.to_string() }
    }
}
