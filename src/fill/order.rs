//! A read that memory could not answer, and the request that a fill makes of it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, COOKIE, EXPECT, HOST, RANGE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};

use crate::body::{Body, detach};
use crate::clock::Millis;
use crate::key::{Caller, Coding, Credential, Key, Role, Survey, Url, kept_cookies, role};
use crate::origin::{Call, Origin, Priority};
use crate::route::{Matched, Route};
use crate::rules::{Exchange, Verdict, judge};

pub struct Order {
    /// As the client sent it.
    pub request: Parts,
    pub want: Want,
}

/// What was worked out from a request.
#[derive(Clone)]
pub struct Want {
    /// With its query normalised.
    pub url: Url<'static>,
    pub primary: Key,
    pub route: Arc<Route>,
    pub origin: Arc<Origin>,
    pub client: Client,
    pub credential: Option<Credential>,
    pub is_probe: bool,
    /// The route's.
    pub tags: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Client {
    /// `None` for Seawall's own warm-up.
    pub address: Option<IpAddr>,
    pub tls: bool,
    pub worker: usize,
}

impl Client {
    pub fn caller<'a>(&self, headers: &'a HeaderMap, route: &'a Route) -> Caller<'a> {
        Caller { headers, sharing: &route.sharing, address: self.address, tls: self.tls }
    }

    pub fn call<'a>(&self, route: &'a Route, path: &'a str, priority: Priority) -> Call<'a> {
        Call {
            client: self.address,
            tls: self.tls,
            worker: self.worker,
            timeout: route.timeout,
            priority: if self.address.is_some() { priority } else { Priority::Background },
            long_poll: route.policy().long_poll,
            circuit: route.circuit(path),
        }
    }
}

impl Want {
    pub fn new(
        url: &Url,
        primary: Key,
        matched: &Matched,
        origin: &Arc<Origin>,
        survey: &Survey,
        client: Client,
    ) -> Self {
        Self {
            url: url.to_static(),
            primary,
            route: matched.route.clone(),
            origin: origin.clone(),
            client,
            credential: survey.credential.clone(),
            is_probe: survey.is_probe,
            tags: matched.route.tags.iter().map(|tag| tag.decoded(matched)).collect(),
        }
    }

    pub fn judge(&self, status: StatusCode, headers: &HeaderMap, delay: Millis) -> Verdict {
        let exchange = Exchange {
            url: &self.url,
            credential: self.credential.as_ref(),
            is_probe: self.is_probe,
            status,
            headers,
            received: SystemTime::now(),
            delay,
            chance: fastrand::f64(),
        };
        judge(&exchange, self.route.policy())
    }

    pub(super) fn call(&self, priority: Priority, timeout: Duration) -> Call<'_> {
        Call { timeout, ..self.client.call(&self.route, self.url.path(), priority) }
    }
}

impl Order {
    /// With a copy of the request that keeps no connection's read buffer alive.
    pub fn detached(request: &Parts, want: Want) -> Self {
        let (mut copy, ()) = Request::new(()).into_parts();
        copy.headers = request.headers.clone();
        detach(&mut copy.headers);
        Self { request: copy, want }
    }

    pub fn caller(&self) -> Caller<'_> {
        self.want.client.caller(&self.request.headers, &self.want.route)
    }

    /// A GET for the whole reply, with nothing in it that the key leaves out on purpose.
    pub(super) fn for_origin(&self, coding: Coding) -> Request<Body> {
        let Want { url, route, .. } = &self.want;
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = match self.request.uri.path_and_query() {
            Some(same) if same.as_str() == url.target => same.clone().into(),
            // Dropping and reordering parameters cannot make a valid target invalid.
            _ => Uri::try_from(&*url.target).unwrap_or_default(),
        };
        let headers = request.headers_mut();
        headers.reserve(self.request.headers.len() + ROOM_FOR_FORWARDING);
        for (name, value) in &self.request.headers {
            let is_left_out = [COOKIE, ACCEPT_ENCODING, CONTENT_LENGTH, EXPECT].contains(name)
                || role(name, &route.sharing) == Role::Ours && (name != RANGE || Survey::is_byte_range(value));
            if !is_left_out {
                headers.append(name, value.clone());
            }
        }
        if headers.len() > headers.keys_len() {
            join_lines(headers);
        }
        set_host(headers, &url.host);
        if coding != Coding::Identity {
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding.name()));
        }
        let cookies: Vec<_> = kept_cookies(&self.request.headers, &route.sharing).map(|(_, pair)| pair).collect();
        if !cookies.is_empty() {
            headers.extend(HeaderValue::from_bytes(&cookies.join(&b"; "[..])).map(|cookies| (COOKIE, cookies)));
        }
        request
    }
}

/// The origin gets the host as the key has it, or one spelling could poison the entry of another.
pub fn set_host(headers: &mut HeaderMap, host: &str) {
    if !host.is_empty()
        && headers.get(HOST).is_none_or(|sent| sent != host)
        && let Ok(host) = HeaderValue::from_str(host)
    {
        headers.insert(HOST, host);
    }
}

/// The key joins a header's lines. An origin that read only the first would poison the entry of the whole.
fn join_lines(headers: &mut HeaderMap) {
    for name in headers.keys().cloned().collect::<Vec<_>>() {
        let lines: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(lines.join(&b", "[..]).trim_ascii()) {
            headers.insert(name, joined);
        }
    }
}

const ROOM_FOR_FORWARDING: usize = 4;
