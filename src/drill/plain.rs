//! The unprotected side: a cache as an application first writes one. Look, and on a miss ask the origin and store.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;

use crate::body::Body;
use crate::demo::client::Client;
use crate::server::{Answer, Handler, Peer};

#[derive(Clone)]
pub struct PlainCache {
    origin: SocketAddr,
    ttl: Duration,
    /// None once the store is lost.
    store: Arc<Mutex<Option<Store>>>,
    idle: Arc<Mutex<Vec<Client>>>,
}

type Store = HashMap<String, (Instant, Bytes)>;

impl PlainCache {
    pub fn new(origin: SocketAddr, ttl: Duration) -> Self {
        Self { origin, ttl, store: Arc::new(Mutex::new(Some(Store::new()))), idle: Arc::default() }
    }

    /// What a dead Redis does to an application that caches in it: every read is a miss from now on.
    pub fn lose_store(&self) {
        *self.store.lock() = None;
    }

    async fn fetch(self, path: String) -> Response<Body> {
        let mut client = self.idle.lock().pop().unwrap_or_else(|| Client::new(self.origin));
        let Ok(fetched) = client.send(Request::get(&path)).await else {
            return reply(StatusCode::BAD_GATEWAY, "MISS", Bytes::new());
        };
        self.idle.lock().push(client);
        if let (StatusCode::OK, Some(store)) = (fetched.status(), self.store.lock().as_mut()) {
            store.insert(path, (Instant::now(), fetched.body().clone()));
        }
        reply(fetched.status(), "MISS", fetched.into_body())
    }
}

impl Handler for PlainCache {
    fn handle(&self, request: Request<Body>, _: Peer) -> Answer {
        let path = request.uri().path();
        match self.store.lock().as_ref().and_then(|store| store.get(path)) {
            Some((stored, body)) if stored.elapsed() < self.ttl => {
                Answer::Now(reply(StatusCode::OK, "HIT", body.clone()))
            }
            _ => Answer::Later(Box::pin(self.clone().fetch(path.into()))),
        }
    }
}

fn reply(status: StatusCode, outcome: &'static str, body: Bytes) -> Response<Body> {
    let mut reply = Response::new(Body::Whole(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert("x-cache", HeaderValue::from_static(outcome));
    reply
}
