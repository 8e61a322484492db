//! The admin port: health, metrics, purges, warm-ups, inspection and the dashboard.

mod access;
mod assets;
mod input;
mod inspect;
mod purge;
mod reply;
mod state;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use serde::Serialize;
use serde_json::json;

use self::reply::{Problem, Reply, json, typed};
use crate::body::{Body, TEXT};
use crate::proxy::Proxy;
use crate::server::{Answer, Handler, Peer};
use crate::warm::{OrderError, Warmer};

#[derive(Clone)]
pub struct Admin {
    proxy: Arc<Proxy>,
    warmer: Arc<Warmer>,
    started: Instant,
    stopping: Arc<AtomicBool>,
    buttons: Arc<OnceLock<Vec<Button>>>,
}

/// Something more for the dashboard to offer. Pressing it gives a sentence on what happened.
#[derive(Serialize)]
pub struct Button {
    pub name: &'static str,
    pub label: &'static str,
    #[serde(skip)]
    pub press: Box<dyn Fn() -> BoxFuture<'static, anyhow::Result<String>> + Send + Sync>,
}

impl Handler for Admin {
    fn handle(&self, request: Request<Body>, peer: Peer) -> Answer {
        let admin = self.clone();
        // In a task of its own, so that a caller who hangs up leaves nothing half done.
        let reply = tokio::spawn(async move { admin.answer(request, peer).await });
        Answer::Later(Box::pin(async {
            reply.await.unwrap_or_else(|error| Err(failure(error))).unwrap_or_else(Problem::reply)
        }))
    }
}

impl Admin {
    pub fn new(proxy: Arc<Proxy>, warmer: Arc<Warmer>) -> Self {
        Self { proxy, warmer, started: Instant::now(), stopping: Arc::default(), buttons: Arc::default() }
    }

    /// From now on `/readyz` fails.
    pub fn begin_shutdown(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Only the first offer counts.
    pub fn offer(&self, buttons: Vec<Button>) {
        self.buttons.get_or_init(|| buttons);
    }

    async fn answer(&self, request: Request<Body>, peer: Peer) -> Reply {
        let (request, body) = request.into_parts();
        let (method, path) = (request.method.as_str(), request.uri.path());
        let method = if method == "HEAD" { "GET" } else { method };
        if let Some(reply) = (method == "GET").then(|| self.answer_anyone(path)).flatten() {
            return Ok(reply);
        }
        let setup = self.proxy.setup();
        match access::check(&setup.config.admin, &request, peer.address) {
            // A browser cannot send the token until the page, which holds no data, has asked for it.
            Err(refusal) if path == "/" && refusal.status == StatusCode::UNAUTHORIZED => {
                return Ok(assets::page(refusal.status));
            }
            verdict => verdict?,
        }
        match (method, path) {
            ("GET", "/") => Ok(assets::page(StatusCode::OK)),
            ("GET", "/state") => Ok(json(StatusCode::OK, &self.state(&setup))),
            ("GET", "/hot") => Ok(json(StatusCode::OK, &json!({ "keys": setup.services.hot.top() }))),
            ("GET", "/inspect") => inspect::answer(&setup, inspect::Question::in_query(&request)?).await,
            ("POST", "/inspect") => inspect::answer(&setup, input::json(body).await?).await,
            ("POST", "/purge") => purge::purge(&setup, &request, body).await,
            ("POST", "/ids") => purge::add_ids(&setup, input::json(body).await?).await,
            ("POST", "/warm") => self.warm(body).await,
            ("GET", "/warm") => self.warm_progress(&request),
            ("POST", _) if let Some(button) = self.button_at(path) => {
                Ok(json(StatusCode::OK, &json!({ "result": (button.press)().await.map_err(failure)? })))
            }
            (_, "/" | "/state" | "/hot" | "/healthz" | "/readyz" | "/metrics") => Err(Problem::wrong_method("GET")),
            (_, "/inspect" | "/warm") => Err(Problem::wrong_method("GET, POST")),
            (_, "/purge" | "/ids") => Err(Problem::wrong_method("POST")),
            _ => Err(Problem::new(StatusCode::NOT_FOUND, NO_SUCH_CALL)),
        }
    }

    fn answer_anyone(&self, path: &str) -> Option<Response<Body>> {
        let text = |status, text: &str| typed(status, TEXT, format!("{text}\n"));
        Some(match path {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => match self.why_not_ready() {
                Some(why) => text(StatusCode::SERVICE_UNAVAILABLE, why),
                None => text(StatusCode::OK, "ready"),
            },
            "/metrics" => match self.proxy.setup().cache().metrics.render() {
                Ok(page) => typed(StatusCode::OK, prometheus::TEXT_FORMAT, page),
                Err(error) => failure(error).reply(),
            },
            _ => return assets::asset(path.strip_prefix("/assets/")?),
        })
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        let stopping = self.stopping.load(Ordering::Relaxed).then_some("shutting down");
        stopping.or((!self.warmer.is_ready()).then_some("warming up"))
    }

    async fn warm(&self, body: Body) -> Reply {
        match self.warmer.order(input::json(body).await?) {
            Ok(progress) => Ok(json(StatusCode::ACCEPTED, &progress)),
            Err(busy @ OrderError::Busy) => Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, busy)),
            Err(invalid) => Err(Problem::new(StatusCode::BAD_REQUEST, invalid)),
        }
    }

    fn warm_progress(&self, request: &Parts) -> Reply {
        let Some((_, id)) = input::query(request).find(|(name, _)| name == "id") else {
            return Ok(json(StatusCode::OK, &json!({ "runs": self.warmer.recent() })));
        };
        let id = id.parse().map_err(|_| Problem::in_field("id", "expected the number that POST /warm gave"))?;
        let forgotten = || Problem::new(StatusCode::NOT_FOUND, format!("this node remembers no warm-up {id}"));
        Ok(json(StatusCode::OK, &self.warmer.progress(id).ok_or_else(forgotten)?))
    }

    fn button_at(&self, path: &str) -> Option<&Button> {
        let name = path.strip_prefix("/demo/")?;
        self.buttons.get()?.iter().find(|button| button.name == name)
    }
}

fn failure(error: impl std::fmt::Display) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
}

const NO_SUCH_CALL: &str = "no such call; try /, /purge, /warm, /inspect, /hot, /ids, /healthz, /readyz or /metrics";
