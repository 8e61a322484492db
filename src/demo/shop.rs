//! A sample API with a slow database, which counts what reaches it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::body::Body;
use crate::server::{Answer, Handler, Peer};

/// Shops have the ids from 1 to this.
pub const SHOPS: usize = 10_000;

pub struct Shop(Arc<Mutex<Database>>);

/// What has reached the database.
#[derive(Clone, Debug, Default)]
pub struct Visits {
    pub calls: usize,
    pub unknown_ids: usize,
    pub peak_concurrency: usize,
    pub by_shop: HashMap<usize, Reads>,
}

#[derive(Clone, Copy, Debug)]
pub struct Reads {
    pub count: usize,
    pub first: Instant,
}

#[derive(Default)]
struct Database {
    query_time: Duration,
    capacity: usize,
    busy: usize,
    down_until: Option<Instant>,
    versions: HashMap<usize, u64>,
    visits: Visits,
}

/// One of the database's connections, given back even when the caller hangs up.
struct Query(Arc<Mutex<Database>>);

impl Shop {
    /// Each query takes `query_time`. With more than `capacity` at once, the rest get a 503.
    pub fn new(query_time: Duration, capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Database { query_time, capacity, ..Database::default() })))
    }

    pub fn set_query_time(&self, query_time: Duration) {
        self.0.lock().query_time = query_time;
    }

    pub fn go_down_for(&self, span: Duration) {
        self.0.lock().down_until = Some(Instant::now() + span);
    }

    /// The visits so far. Counting starts again.
    pub fn take_visits(&self) -> Visits {
        std::mem::take(&mut self.0.lock().visits)
    }
}

impl Handler for Shop {
    fn handle(&self, request: Request<Body>, _: Peer) -> Answer {
        match request.uri().path() {
            "/healthz" => return Answer::Now(reply(StatusCode::OK, &json!("ok"))),
            "/shop-ids" => return Answer::Now(reply(StatusCode::OK, &(1..=SHOPS).collect())),
            _ => {}
        }
        let mut database = self.0.lock();
        database.busy += 1;
        let query = Query(self.0.clone());
        let (reply, time) = (database.answer(request.method(), request.uri().path()), database.query_time);
        Answer::Later(Box::pin(async move {
            if !time.is_zero() {
                tokio::time::sleep(time).await;
            }
            drop(query);
            reply
        }))
    }
}

impl Database {
    fn answer(&mut self, method: &Method, path: &str) -> Response<Body> {
        let id = path.strip_prefix("/shops/").map(|id| id.parse().ok().filter(|id| (1..=SHOPS).contains(id)));
        self.count(id);
        if self.down_until.is_some_and(|until| Instant::now() < until) {
            return reply(StatusCode::SERVICE_UNAVAILABLE, &json!({ "error": "the database is down" }));
        }
        if self.busy > self.capacity {
            return reply(StatusCode::SERVICE_UNAVAILABLE, &json!({ "error": "too many database connections" }));
        }
        match (id.flatten(), path) {
            (Some(id), _) => {
                *self.versions.entry(id).or_default() += u64::from(!method.is_safe());
                reply(StatusCode::OK, &self.shop(id))
            }
            (_, "/" | "/shops" | "/search") => reply(StatusCode::OK, &(1..=10).map(|id| self.shop(id)).collect()),
            (_, "/cart") => {
                let mut cart = reply(StatusCode::OK, &json!({ "items": [] }));
                cart.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("private"));
                cart
            }
            _ => reply(StatusCode::NOT_FOUND, &json!({ "error": "not found" })),
        }
    }

    /// `id` is `Some(None)` for a shop that does not exist.
    fn count(&mut self, id: Option<Option<usize>>) {
        let visits = &mut self.visits;
        visits.calls += 1;
        visits.peak_concurrency = visits.peak_concurrency.max(self.busy);
        match id {
            Some(Some(id)) => visits.by_shop.entry(id).or_insert(Reads { count: 0, first: Instant::now() }).count += 1,
            Some(None) => visits.unknown_ids += 1,
            None => {}
        }
    }

    fn shop(&self, id: usize) -> Value {
        let name = format!("{} No. {id}", TRADES[id % TRADES.len()]);
        json!({ "id": id, "name": name, "version": self.versions.get(&id).map_or(1, |writes| writes + 1) })
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        self.0.lock().busy -= 1;
    }
}

fn reply(status: StatusCode, body: &Value) -> Response<Body> {
    let mut reply = Response::new(Body::whole(format!("{body}\n")));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

const TRADES: [&str; 5] = ["Bakery", "Noodle bar", "Bookshop", "Fishmonger", "Tea house"];
