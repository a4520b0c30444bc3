//! `/metrics`, `/health` and `/ready`, served by shard 0 from before the node recovers until it ends.

mod exchange;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{join_all, select};
use quoll_io::Signal;
use quoll_io::runtime::{Listener, Runtime};
use quoll_shards::{Budget, Scraper, Shard};

use self::exchange::Response;
use crate::listener::PAUSE_AFTER_ERROR;

/// One more closes the oldest, so that connections which say nothing cannot lock a probe out.
const MAX_CONNECTIONS: usize = 64;
/// That clients have yet to read. Further scrapes wait.
const MAX_PAGES: usize = 4;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
/// Prometheus gives up after 10 s, and would not learn why.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Site<R: Runtime> {
    /// Empty while the node recovers.
    shard: OnceCell<Rc<Shard<R>>>,
    is_stopping: Cell<bool>,
    /// They all get the page of the next scrape.
    awaiting_page: RefCell<Vec<oneshot::Sender<Response>>>,
    page_wanted: Signal,
}

impl<R: Runtime> Site<R> {
    pub(crate) fn new() -> Rc<Self> {
        Rc::new(Self {
            shard: OnceCell::new(),
            is_stopping: Cell::new(false),
            awaiting_page: RefCell::default(),
            page_wanted: Signal::default(),
        })
    }

    pub(crate) fn serve_on(self: &Rc<Self>, listener: R::Listener) {
        R::spawn(self.clone().accept_forever(listener));
        R::spawn(self.clone().scrape_forever());
    }

    pub(crate) fn note_recovered(&self, shard: &Rc<Shard<R>>) {
        self.shard.get_or_init(|| shard.clone());
    }

    pub(crate) fn note_stopping(&self) {
        self.is_stopping.set(true);
    }

    async fn accept_forever(self: Rc<Self>, listener: R::Listener) {
        let mut open = VecDeque::<Weak<Signal>>::new();
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                R::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            open.retain(|connection| connection.strong_count() > 0);
            if open.len() >= MAX_CONNECTIONS {
                open.pop_front().and_then(|oldest| oldest.upgrade()).inspect(|is_evicted| is_evicted.raise());
            }
            let (site, is_evicted) = (self.clone(), Rc::new(Signal::default()));
            open.push_back(Rc::downgrade(&is_evicted));
            R::spawn(async move {
                let serve = exchange::serve::<R>(R::attach(socket), async |path| site.answer(path).await);
                select(pin!(serve), is_evicted.wait()).await;
            });
            R::yield_now().await;
        }
    }

    /// In a task of its own, so that there is one scrape at a time however many ask or give up.
    async fn scrape_forever(self: Rc<Self>) {
        let (mut scraper, pages) = (Scraper::default(), Budget::new(MAX_PAGES));
        loop {
            self.page_wanted.wait().await;
            let room = Rc::new(pages.take(1).await);
            let waiting = self.awaiting_page.take();
            let page = scraper.scrape(self.shard.get(), self.readiness().is_ok()).await;
            waiting.into_iter().for_each(|asker| _ = asker.send(Response::metrics(page.clone(), room.clone())));
        }
    }

    async fn answer(&self, path: &str) -> Response {
        let verdict = match path {
            "/metrics" => return self.metrics().await,
            "/health" => self.health().await.map(|()| "healthy"),
            "/ready" => self.readiness().map(|()| "ready"),
            _ => return Response::line(exchange::NOT_FOUND, "try /metrics, /health or /ready"),
        };
        match verdict {
            Ok(word) => Response::line(exchange::OK, word),
            Err(reason) => Response::line(exchange::UNAVAILABLE, reason),
        }
    }

    async fn metrics(&self) -> Response {
        let (asker, page) = oneshot::channel();
        self.awaiting_page.borrow_mut().retain(|other| !other.is_canceled());
        self.awaiting_page.borrow_mut().push(asker);
        self.page_wanted.raise();
        match R::before(R::now() + SCRAPE_TIMEOUT, page).await {
            Some(Ok(page)) => page,
            _ => Response::line(exchange::UNAVAILABLE, "a shard does not answer"),
        }
    }

    /// A node that recovers or stops has only some of its shards, and a restart would not help it.
    async fn health(&self) -> Result<(), &'static str> {
        let Some(shard) = self.shard.get() else { return Ok(()) };
        check_failure(shard)?;
        if self.is_stopping.get() {
            return Ok(());
        }
        let calls = (0..shard.shard_count()).map(|index| shard.call(index, async |_| ()));
        R::before(R::now() + HEALTH_TIMEOUT, join_all(calls)).await.map(drop).ok_or("a shard does not answer")
    }

    fn readiness(&self) -> Result<(), &'static str> {
        let shard = self.shard.get().ok_or("recovering")?;
        check_failure(shard)?;
        if self.is_stopping.get() { Err("stopping") } else { shard.ready().now_or_never().ok_or("joining") }
    }
}

/// The reason is for the log only, since anybody may ask here.
fn check_failure<R: Runtime>(shard: &Shard<R>) -> Result<(), &'static str> {
    shard.failure().now_or_never().map_or(Ok(()), |_| Err("failed"))
}
