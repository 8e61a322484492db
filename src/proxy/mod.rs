//! Decide one request.
//!
//! `decide` answers what memory can at once. The rest is a `miss`, a `pass`, a `write` or a `purge`.

mod decide;
mod front;
mod inspect;
mod label;
mod miss;
mod origins;
mod pass;
mod present;
mod purge;
mod read;
mod rendition;
mod setup;
mod share;
mod visit;
mod write;

use std::sync::Arc;
use std::time::Instant;

use arc_swap::{ArcSwap, Guard};
use futures_util::FutureExt;
use http::header::ACCEPT_ENCODING;
use http::{HeaderValue, Request, Response};

use self::decide::{Decision, SAMPLE};
pub use self::inspect::{Inspection, StoredCopy};
pub use self::origins::origins;
pub use self::purge::{Purge, PurgeError};
pub use self::setup::{Services, Setup};
use self::visit::Visit;
use crate::body::Body;
use crate::config::Config;
use crate::fill::Client;
use crate::key::Url;
use crate::server::{Answer, Handler, Peer, client_address};
use crate::telemetry::{Observer, Tier};

pub struct Proxy {
    setup: ArcSwap<Setup>,
    observer: Option<Arc<Observer>>,
}

impl Proxy {
    pub fn new(config: Config, services: Services, observer: Option<Arc<Observer>>) -> anyhow::Result<Self> {
        Ok(Self { setup: ArcSwap::from_pointee(Setup::new(config, Arc::new(services), None)?), observer })
    }

    /// The configuration in force, and all that was built from it.
    pub fn setup(&self) -> Arc<Setup> {
        self.setup.load_full()
    }

    /// Requests under way finish with the settings that they began with.
    pub fn reload(&self, config: Config) -> anyhow::Result<()> {
        let previous = self.setup();
        let setup = Setup::new(config, previous.services.clone(), Some(&previous))?;
        setup.services.refresher.keep_schedules(setup.routes.all());
        self.setup.store(Arc::new(setup));
        Ok(())
    }

    /// Asks as Seawall itself, behind every client in the origin's queue. Call it on that worker's runtime.
    pub async fn fetch(&self, mut request: Request<Body>, worker: usize) -> Response<Body> {
        // A gzip entry serves every client, where one fetched without it may serve only those who lack gzip.
        request.headers_mut().entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        let tls = request.uri().scheme_str() == Some("https") && self.setup.load().config.server.tls.is_some();
        self.answer(request, Client { address: None, tls, worker }).reply().await
    }

    fn answer(&self, request: Request<Body>, client: Client) -> Answer {
        let setup = self.setup.load();
        let sampled = fastrand::u64(..SAMPLE) == 0;
        let started = sampled.then(Instant::now);
        let (request, body) = request.into_parts();
        let has_body = !matches!(&body, Body::Whole(bytes) if bytes.is_empty());
        let (route, decision) = setup.decide(&request, has_body, client, sampled);
        let (answer, outcome, tier) = match decision {
            Decision::Now(served) => (Answer::Now(served.reply), served.outcome, served.tier),
            Decision::Packed(packed, outcome) => (Answer::Packed(packed), outcome, Tier::Memory),
            Decision::Later(step, probe) => {
                let visit = Visit::new(Guard::into_inner(setup), route, client, probe);
                return Answer::Later(visit.take(step, request, body));
            }
        };
        if client.address.is_some() {
            let metrics = &setup.routes.all()[route].metrics;
            metrics.answered(client.worker, outcome, tier);
            started.inspect(|started| metrics.took(client.worker, outcome, started.elapsed(), SAMPLE));
        }
        answer
    }

    fn answer_observed(&self, observer: &Arc<Observer>, request: Request<Body>, peer: Peer, client: Client) -> Answer {
        let setup = self.setup.load();
        let (request, body) = request.into_parts();
        let url = Url::of(&request, peer.tls);
        let route = setup.routes.find(&url.host, url.path()).route.name.clone();
        let address = client_address(peer.address, &request.headers, &setup.config.server.trusted_proxies);
        let mut request = Request::from_parts(request, body);
        let observation = observer.begin(&mut request, address, &route);
        let observed = |reply: Response<Body>| {
            observation.answered(&reply);
            reply
        };
        match self.answer(request, client) {
            Answer::Now(reply) => Answer::Now(observed(reply)),
            Answer::Packed(packed) => Answer::Now(observed(packed.into())),
            Answer::Later(reply) => Answer::Later(Box::pin(reply.map(observed))),
        }
    }
}

impl Handler for Proxy {
    fn handle(&self, request: Request<Body>, peer: Peer) -> Answer {
        let client = Client { address: Some(peer.address), tls: peer.tls, worker: peer.worker };
        match &self.observer {
            None => self.answer(request, client),
            Some(observer) => self.answer_observed(observer, request, peer, client),
        }
    }
}
