//! The crate as its callers see it.

mod configuration;
mod fixtures;
mod http;
mod jwt;
mod mutation;
mod passwords;
mod providers;

/// Callers share these between threads.
const _: () = {
    use quoll_sasl::{Attempt, Error, Exchange, Login, Server};

    const fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(Server, Exchange, Login, Attempt, Error)>();
};
