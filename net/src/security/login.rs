//! SASL on a connection: the first login, and those that prolong its session (KIP-368).
//!
//! Nothing else is read or written meanwhile.

use std::time::Duration;

use bytes::Bytes;
use quoll_core::settings::quote;
use quoll_io::runtime::{Instant, Runtime};
use quoll_sasl::{Exchange, Failure, Server, Step};
use quoll_wire::ResponseError::{self, IllegalSaslState, SaslAuthenticationFailed, UnsupportedSaslMechanism};
use quoll_wire::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use quoll_wire::protocol::Encodable;
use quoll_wire::request::{self, Parsed, Request};
use quoll_wire::response::{self, ReplyTo};

use crate::api::{self, Client, Hangup, Held};
use crate::frames::write_chunks;
use crate::inflow::Inflow;
use crate::stream::Wire;

/// The client id of a node. It may log in before this one has joined the cluster, and then only turn into a link.
pub(crate) const NODE_CLIENT_ID: &str = "quoll-node";
/// Kafka answers one, and those that fail.
const MAX_API_VERSIONS: usize = 3;

pub(crate) struct Session {
    pub(crate) user: String,
    mechanism: String,
    pub(crate) ends: Option<Instant>,
    pub(crate) is_of_node: bool,
}

pub(crate) struct Dialogue<'a, 'b, R: Runtime> {
    pub(crate) client: &'a Client<R>,
    pub(crate) server: &'a Server,
    pub(crate) stream: &'a Wire<R>,
    pub(crate) inflow: &'a mut Inflow<'b, R>,
}

impl<R: Runtime> Dialogue<'_, '_, R> {
    pub(crate) async fn first(mut self) -> Result<Session, Hangup> {
        for _ in 0..=MAX_API_VERSIONS {
            let chunks = match request::parse(self.next_frame().await?)? {
                Parsed::ApiVersionsTooNew { correlation_id } => api::refuse_api_versions(correlation_id)?.chunks,
                Parsed::Request(request) if request.head.key == ApiKey::SaslHandshake => {
                    return self.shake_hands(request, None).await;
                }
                Parsed::Request(request) if request.head.key == ApiKey::ApiVersions => {
                    self.client.admit(&request).await?;
                    api::answer(self.client, request, Held::default()).await?.chunks
                }
                Parsed::Request(request) => {
                    return Err(self.refuse(format!("it sent {:?} before it had logged in", request.head.key)).await);
                }
            };
            write_chunks(self.stream, &mut chunks.into()).await?;
        }
        Err(self.refuse("it keeps asking for API versions, and does not log in".into()).await)
    }

    pub(crate) async fn shake_hands(mut self, request: Request, last: Option<&Session>) -> Result<Session, Hangup> {
        let (to, client_id) = (request.head.reply_to(), request.head.client_id.as_deref().unwrap_or_default());
        let is_of_node = client_id == NODE_CLIENT_ID && last.is_none() && self.client.may_be_peer();
        if !is_of_node {
            self.client.admit(&request).await?;
        }
        let mechanism = request.decode::<SaslHandshakeRequest>()?.mechanism.to_string();
        drop(request);
        let offered = self.server.mechanisms().into_iter().map(Into::into).collect();
        let response = SaslHandshakeResponse::default().with_mechanisms(offered);
        let Some(exchange) = self.server.begin(&mechanism) else {
            let hangup = self.refuse(format!("the listener does not offer the mechanism {}", quote(&mechanism))).await;
            return self.send(to, &response.with_error_code(UnsupportedSaslMechanism.code())).await.and(Err(hangup));
        };
        self.send(to, &response).await?;
        // Random, the same on all nodes, and told only to those who may list the users anyway.
        let first_folder = self.client.shard.founding().and_then(|founding| founding.seeds.first());
        let exchange = exchange.with_decoy_key(first_folder.map_or(&[], |(_, folder)| folder.as_bytes()));
        let session = Session { user: String::new(), mechanism, ends: None, is_of_node };
        self.exchange(exchange, session, last, to.version == 0).await
    }

    /// After version 0 of the handshake, tokens are `bare` frames.
    async fn exchange(
        &mut self,
        mut exchange: Exchange,
        mut session: Session,
        last: Option<&Session>,
        is_bare: bool,
    ) -> Result<Session, Hangup> {
        loop {
            let (to, token) = if is_bare { (None, self.next_frame().await?) } else { self.next_token().await? };
            let view = self.client.shard.view();
            let credential = |hash, name: &str| self.client.guard.credential(view.access(), hash, name);
            let step = exchange.step(&token, &credential, R::wall_clock_ms());
            drop((view, token));
            match step.and_then(|step| check_is_same(last, &session, step)) {
                Ok(Step::Challenge(challenge)) => self.send_token(to, challenge, Duration::ZERO).await?,
                Ok(Step::Done { reply, user, expires_ms }) => {
                    let left =
                        |ms: i64| Duration::from_millis(ms.saturating_sub(R::wall_clock_ms()).max(1).unsigned_abs());
                    let allowed = self.client.gate.settings.max_session(&session.mechanism);
                    let lifetime = allowed.into_iter().chain(expires_ms.map(left)).min();
                    (session.user, session.ends) = (user, lifetime.map(|lifetime| R::now() + lifetime));
                    return self.send_token(to, reply, lifetime.unwrap_or_default()).await.map(|()| session);
                }
                Err(Failure { told, logged }) => {
                    let hangup = self.refuse(format!("{} failed: {logged}", session.mechanism)).await;
                    return self.send_error(to, SaslAuthenticationFailed, told).await.and(Err(hangup));
                }
            }
        }
    }

    async fn next_token(&mut self) -> Result<(Option<ReplyTo>, Bytes), Hangup> {
        match request::parse(self.next_frame().await?)? {
            Parsed::Request(request) if request.head.key == ApiKey::SaslAuthenticate => {
                Ok((Some(request.head.reply_to()), request.decode::<SaslAuthenticateRequest>()?.auth_bytes))
            }
            _ => Err(self.refuse("it sent another request in the middle of its login".into()).await),
        }
    }

    async fn next_frame(&mut self) -> Result<Bytes, Hangup> {
        let len = self.inflow.next_len_up_to(self.client.gate.settings.max_login_frame_bytes).await?;
        Ok(self.inflow.frame(len.ok_or(Hangup::Io(std::io::ErrorKind::UnexpectedEof.into()))?).await?.0)
    }

    async fn send_token(&self, to: Option<ReplyTo>, token: Vec<u8>, lifetime: Duration) -> Result<(), Hangup> {
        let Some(to) = to else {
            let frame = [&(token.len() as u32).to_be_bytes()[..], &token].concat();
            return Ok(write_chunks(self.stream, &mut [frame.into()].into()).await?);
        };
        let response = SaslAuthenticateResponse::default().with_auth_bytes(token.into());
        self.send(to, &response.with_session_lifetime_ms(lifetime.as_millis() as i64)).await
    }

    /// Bare frames have no way to tell of one.
    async fn send_error(&self, to: Option<ReplyTo>, error: ResponseError, message: String) -> Result<(), Hangup> {
        let Some(to) = to else { return Ok(()) };
        let response = SaslAuthenticateResponse::default().with_error_code(error.code());
        self.send(to, &response.with_error_message(Some(message.into()))).await
    }

    async fn send(&self, to: ReplyTo, response: &impl Encodable) -> Result<(), Hangup> {
        Ok(write_chunks(self.stream, &mut [response::encode(to, response)?].into()).await?)
    }

    /// The pause slows guessing down, and clients that retry at once.
    async fn refuse(&self, reason: String) -> Hangup {
        let hangup = self.client.turn_away(&reason);
        R::sleep(self.client.shard.settings().security.failed_login_delay).await;
        hangup
    }
}

/// For a SASL request where no login is under way.
pub(crate) fn out_of_place(to: ReplyTo) -> Result<api::Reply, Hangup> {
    let code = IllegalSaslState.code();
    if to.key == ApiKey::SaslHandshake {
        return api::Reply::new(to, &SaslHandshakeResponse::default().with_error_code(code));
    }
    let message = "The connection has logged in already, or its listener does not use SASL.";
    api::Reply::new(
        to,
        &SaslAuthenticateResponse::default().with_error_code(code).with_error_message(Some(message.into())),
    )
}

fn check_is_same(last: Option<&Session>, session: &Session, step: Step) -> Result<Step, Failure> {
    let Some(last) = last else { return Ok(step) };
    if last.mechanism != session.mechanism || matches!(&step, Step::Done { user, .. } if *user != last.user) {
        let told = "A connection cannot change its user or its mechanism when it logs in again.".to_owned();
        return Err(Failure {
            told,
            logged: format!("{} came back as another user, or in another way", quote(&last.user)),
        });
    }
    Ok(step)
}
