//! One side's configuration, which follows its stores as they change.

use std::io;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError, RwLock};

use openssl::ssl::{Ssl, SslContext};

use crate::context::{self, Role};
use crate::error::Error;
use crate::properties::Properties;
use crate::session::Session;
use crate::stores::Stores;

const IDENTIFICATION: &str = "ssl.endpoint.identification.algorithm";

/// Makes the sessions of a listener, or of a client.
pub struct Tls {
    properties: Properties,
    role: Role,
    checks_host: bool,
    /// Locked only to clone or replace a pointer.
    context: RwLock<SslContext>,
    /// Good or bad, so that each content is tried once.
    last_read: Mutex<Stores>,
}

impl Tls {
    /// Blocks to read the stores. Needs a key store.
    pub fn server(properties: &Properties) -> Result<Self, Error> {
        Self::new(properties, Role::Server)
    }

    /// Blocks to read the stores. Without a trust store, it trusts the system's roots.
    pub fn client(properties: &Properties) -> Result<Self, Error> {
        Self::new(properties, Role::Client)
    }

    fn new(properties: &Properties, role: Role) -> Result<Self, Error> {
        let checks_host = role == Role::Server || checks_host(properties)?;
        let stores = Stores::read(properties)?;
        let context = RwLock::new(context::build(properties, &stores, role)?);
        Ok(Self { properties: properties.clone(), role, checks_host, context, last_read: Mutex::new(stores) })
    }

    /// Blocks to read the stores again, and returns whether new sessions now use new ones.
    ///
    /// Bad stores leave the old ones in use, and are an error only the first time they are read.
    pub fn reload_if_changed(&self) -> Result<bool, Error> {
        let mut last_read = self.last_read.lock().unwrap_or_else(PoisonError::into_inner);
        let stores = Stores::read(&self.properties)?;
        if stores == *last_read {
            return Ok(false);
        }
        *last_read = stores;
        let context = context::build(&self.properties, &last_read, self.role)?;
        // Named, so that it is freed after the lock is released.
        let _old = std::mem::replace(&mut *self.context.write().unwrap_or_else(PoisonError::into_inner), context);
        Ok(true)
    }

    /// A session with a client that has connected.
    pub fn accept(&self) -> io::Result<Session> {
        let mut ssl = self.new_ssl(Role::Server)?;
        ssl.set_accept_state();
        Session::new(ssl)
    }

    /// A session with the server at `host`, which is a name or an IP address.
    pub fn connect(&self, host: &str) -> io::Result<Session> {
        let mut ssl = self.new_ssl(Role::Client)?;
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            if self.checks_host {
                ssl.param_mut().set_ip(address)?;
            }
        } else {
            let name = host.trim_end_matches('.');
            // OpenSSL would take an empty name to match any host, and a leading dot to match any subdomain.
            if name.is_empty() || name.starts_with('.') || name.contains('\0') {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{host:?} is not a host name")));
            }
            ssl.set_hostname(name)?;
            if self.checks_host {
                ssl.param_mut().set_host(name)?;
            }
        }
        ssl.set_connect_state();
        Session::new(ssl)
    }

    fn new_ssl(&self, role: Role) -> io::Result<Ssl> {
        // A server's configuration might not verify the peer at all.
        if role != self.role {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "only a server accepts, and only a client connects",
            ));
        }
        let context = self.context.read().unwrap_or_else(PoisonError::into_inner).clone();
        Ok(Ssl::new(&context)?)
    }
}

fn checks_host(properties: &Properties) -> Result<bool, Error> {
    match properties.get(IDENTIFICATION).map_or("https", |algorithm| algorithm.trim()) {
        "" => Ok(false),
        algorithm if algorithm.eq_ignore_ascii_case("https") => Ok(true),
        other => Err(Error::new(IDENTIFICATION, format!("{other} is unknown; use https, or nothing for no check"))),
    }
}
