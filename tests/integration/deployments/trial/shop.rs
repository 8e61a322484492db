//! An origin whose every page says what it is, whose it is, which version, and when it was made.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::support::*;

#[derive(Clone)]
pub struct Shop {
    started: Instant,
    state: Arc<Mutex<State>>,
}

struct State {
    versions: HashMap<Item, u64>,
    ailment: Option<Ailment>,
    /// Each call that is yet to be answered badly holds a clone.
    ailing: Arc<()>,
    dice: fastrand::Rng,
}

/// A URL. Its shelf is the first segment of the path, and has a route of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub shelf: Shelf,
    pub id: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shelf {
    Eventual,
    Strict,
    /// An entry for each user.
    Personal,
    /// Asked for with credentials, and so never shared.
    Private,
    /// Never written, and soon stale: a usable copy always exists. Odd ids have only `stale-if-error`.
    Steady,
    /// More URLs and tags than memory holds.
    Endless,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ailment {
    Slow,
    Resetting,
    Garbage,
    StoppingMidBody,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Page {
    pub version: u64,
    /// On the shop's clock.
    pub made: u64,
}

impl Shop {
    pub async fn open(seed: u64) -> (Self, Origin) {
        let state = State {
            versions: HashMap::new(),
            ailment: None,
            ailing: Arc::default(),
            dice: fastrand::Rng::with_seed(seed),
        };
        let shop = Self { started: Instant::now(), state: Arc::new(Mutex::new(state)) };
        let served = shop.clone();
        (shop, Origin::start(move |call| served.clone().answer(call)).await)
    }

    /// Microseconds since it opened: the one clock of a history.
    pub fn now(&self) -> u64 {
        self.started.elapsed().as_micros().try_into().unwrap()
    }

    /// Changes an item, and gives its new version.
    pub fn change(&self, item: Item) -> u64 {
        *self.state.lock().versions.entry(item).and_modify(|version| *version += 1).or_insert(1)
    }

    pub fn suffer(&self, ailment: Ailment) {
        self.state.lock().ailment = Some(ailment);
    }

    /// Returns after the last bad answer, which may still open a breaker.
    pub async fn recover(&self) {
        self.state.lock().ailment = None;
        eventually("the last bad answer is given", async || Arc::strong_count(&self.state.lock().ailing) == 1).await;
    }

    async fn answer(self, call: Call) -> Reply {
        let item = Item::parse(call.path()).unwrap();
        if call.method == "PUT" {
            return Reply::ok(self.change(item).to_string());
        }
        let (page, ailment, _ailing, delay) = {
            let mut state = self.state.lock();
            let page = Page { version: state.versions.get(&item).copied().unwrap_or(0), made: self.now() };
            (page, state.ailment, state.ailment.map(|_| state.ailing.clone()), state.dice.u64(..MAX_DELAY_MS))
        };
        // The page has been read, so a write that lands now races with this reply.
        sleep_ms(if ailment == Some(Ailment::Slow) { 700 } else { delay }).await;
        let body = page.print(item, &call.header("authorization"));
        let reply = Reply::status(200)
            .cache_control(&item.cache_control())
            .header("date", httpdate::fmt_http_date(SystemTime::now()))
            .header("surrogate-key", item.tag());
        match ailment {
            None | Some(Ailment::Slow) => reply.body(body),
            Some(Ailment::Resetting) => Reply::hang_up(),
            Some(Ailment::Garbage) => Reply::raw(&b"\x00\xffHTTP/9 what\r\n\r\n"[..]),
            Some(Ailment::StoppingMidBody) => reply.streamed(async move |feed| {
                feed.send(body[..body.len() / 2].to_owned()).await;
                sleep_ms(2).await;
                feed.cut().await;
            }),
        }
    }
}

impl Item {
    pub fn path(self) -> String {
        format!("/{:?}/{}", self.shelf, self.id).to_lowercase()
    }

    pub fn tag(self) -> String {
        self.path().replace('/', "-")
    }

    /// How long it is fresh, and how much longer it may be served stale.
    pub fn lifetime(self) -> (Duration, Duration) {
        let (fresh, stale) = match self.shelf {
            Shelf::Eventual | Shelf::Personal | Shelf::Private => (20, 5),
            Shelf::Strict => (20, 0),
            Shelf::Steady => (1, 3600),
            Shelf::Endless => (5, 5),
        };
        (Duration::from_secs(fresh), Duration::from_secs(stale))
    }

    fn cache_control(self) -> String {
        let (fresh, stale) = (self.lifetime().0.as_secs(), self.lifetime().1.as_secs());
        let while_refreshing = if self.shelf == Shelf::Steady && self.id % 2 == 1 { 0 } else { stale };
        format!("public, max-age={fresh}, stale-while-revalidate={while_refreshing}, stale-if-error={stale}")
    }

    fn parse(path: &str) -> Option<Self> {
        use Shelf::*;
        let id = path.rsplit_once('/')?.1.parse().ok()?;
        let items = [Eventual, Strict, Personal, Private, Steady, Endless].map(|shelf| Self { shelf, id });
        items.into_iter().find(|item| item.path() == path)
    }
}

impl Page {
    /// None unless the body is, byte for byte, a page of this item for this user.
    pub fn read(body: &[u8], item: Item, user: &str) -> Option<Self> {
        let text = std::str::from_utf8(body).ok()?;
        let mut numbers = text.split(' ').map(str::parse);
        let page = Self { version: numbers.next()?.ok()?, made: numbers.next()?.ok()? };
        (page.print(item, user) == text).then_some(page)
    }

    /// From one line to more than a TCP segment.
    fn print(self, item: Item, user: &str) -> String {
        let line = format!("{} {} {} for {user}\n", self.version, self.made, item.path());
        line.repeat([2, 20, 200, 2000][item.id as usize % 4])
    }
}

const MAX_DELAY_MS: u64 = 40;
