//! For random uncacheable traffic, each side gets through the proxy what the other side sent.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use seawall::body::Body;
use tokio::net::TcpStream;

use super::peers::{Http2Client, Speaks, Upstream, data, pipe, request};
use crate::support::*;

struct Case {
    method: &'static str,
    target: String,
    request: Message,
    status: u16,
    reply: Message,
}

struct Message {
    headers: HeaderMap,
    body: Bytes,
    /// Without it, the body's length is announced.
    piece: Option<usize>,
}

#[tokio::test]
async fn replies_through_an_http1_origin_equal_its_own() {
    compare(Speaks::Http1, "").await;
}

#[tokio::test]
async fn replies_through_an_http2_origin_equal_its_own() {
    compare(Speaks::Http2 { streams: 100 }, "origin.protocol = 'http2'").await;
}

async fn compare(speaks: Speaks, toml: &str) {
    let cases: Arc<Vec<_>> = Arc::new((0..CLIENTS * 60).map(Case::random).collect());
    let known = cases.clone();
    let origin = Upstream::start(speaks, move |request| {
        let cases = known.clone();
        async move {
            let (head, body) = request.into_parts();
            let seed: usize = head.uri.path().split('/').nth(1).unwrap().parse().unwrap();
            let case = &cases[seed];
            let line = (head.method.as_str(), head.uri.path_and_query().unwrap().as_str());
            assert_eq!(line, (case.method, case.target.as_str()), "seed {seed}");
            case.request.check(seed, &head.headers, &body.collect().await.unwrap().to_bytes());
            let mut reply = Response::builder().status(case.status).body(case.reply.body()).unwrap();
            *reply.headers_mut() = case.reply.headers.clone();
            reply
        }
    })
    .await;
    let node = origin.node(toml).await;
    let client = async |nth: usize| {
        let socket = TcpStream::connect(node.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (mut http1, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        let http2 = Http2Client::to(&node).await;
        for (seed, case) in cases.iter().enumerate().skip(nth).step_by(CLIENTS) {
            let mut request = request(case.method, &case.target);
            *request.headers_mut().unwrap() = case.request.headers.clone();
            let reply = if nth.is_multiple_of(2) {
                http2.open(request, case.request.body()).await
            } else {
                let request = request.uri(&case.target).header("host", SITE).body(case.request.body()).unwrap();
                http1.ready().await.unwrap();
                in_time("a reply", http1.send_request(request)).await.unwrap()
            };
            let (head, body) = reply.into_parts();
            assert_eq!(head.status, case.status, "seed {seed}");
            case.reply.check(seed, &head.headers, &in_time("a body", body.collect()).await.unwrap().to_bytes());
        }
    };
    futures_util::future::join_all((0..CLIENTS).map(client)).await;
}

impl Case {
    fn random(seed: usize) -> Self {
        let random = &mut Rng::with_seed(seed as u64);
        let method =
            random.choice(["GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"]).unwrap();
        let parts =
            ["a", "Z", "/", "//", "/../", "%2F", "%2f", "%00", "%E2%82%AC", "+", ";v=1", "?", "&", "=", "~", ":"];
        let rest: String = (0..random.usize(..8)).map(|_| random.choice(parts).unwrap()).collect();
        let status = random.choice([200, 200, 201, 204, 302, 304, 400, 401, 404, 418, 429, 500, 503, 599]).unwrap();
        let mut request = Message::random(random, !matches!(method, "GET" | "HEAD"));
        let mut reply = Message::random(random, method != "HEAD" && !matches!(status, 204 | 304));
        // Either side's word makes it uncacheable. An unconditional HEAD would be fetched as a GET.
        if method == "HEAD" || status == 304 || random.bool() {
            request.headers.insert("authorization", HeaderValue::from_static("Bearer x"));
        } else {
            reply.headers.insert("cache-control", HeaderValue::from_static("no-store"));
        }
        // A fill joins the lines of a repeated header.
        if method == "GET" && !request.headers.contains_key("authorization") {
            request.headers =
                request.headers.keys().map(|name| (name.clone(), request.headers[name].clone())).collect();
        }
        Self { method, target: format!("/{seed}/{rest}"), request, status, reply }
    }
}

impl Message {
    fn random(random: &mut Rng, has_body: bool) -> Self {
        let mut headers = HeaderMap::new();
        for _ in 0..random.usize(..12) {
            let name =
                random.choice(["x-a", "x-b", "x_c", "link", "accept", "content-language", "set-cookie"]).unwrap();
            let bytes: Vec<_> =
                (0..random.usize(..40)).map(|_| random.u8(b' '..)).filter(|&byte| byte != 0x7f).collect();
            headers.append(HeaderName::from_static(name), HeaderValue::from_bytes(bytes.trim_ascii()).unwrap());
        }
        let longest = if has_body { random.choice([0, 10, 2048, 9000, 40_000, 300_000]).unwrap() } else { 0 };
        let mut body = vec![0; random.usize(..=longest)];
        random.fill(&mut body);
        let piece = (has_body && random.bool()).then(|| 1 + body.len() / random.usize(1..20));
        Self { headers, body: body.into(), piece }
    }

    fn body(&self) -> Body {
        let Some(piece) = self.piece else { return Body::whole(self.body.clone()) };
        let (feed, body) = pipe();
        self.body.chunks(piece).for_each(|piece| feed.send(data(self.body.slice_ref(piece))).unwrap());
        body
    }

    fn check(&self, seed: usize, headers: &HeaderMap, body: &Bytes) {
        let mut headers = headers.clone();
        ADDED.iter().for_each(|&name| _ = headers.remove(name));
        assert_eq!(headers, self.headers, "seed {seed}");
        assert!(body == &self.body, "seed {seed}: the body differs");
    }
}

const CLIENTS: usize = 8;
/// By hyper or by the proxy.
const ADDED: [&str; 9] = [
    "host",
    "date",
    "content-length",
    "transfer-encoding",
    "via",
    "x-forwarded-for",
    "x-forwarded-proto",
    "x-cache",
    "cache-status",
];
