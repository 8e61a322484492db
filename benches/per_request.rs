//! The functions that run on each request, or on each miss, timed alone.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use criterion::{Criterion, criterion_group, criterion_main};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use seawall::config::{CacheSettings, Config, RouteSettings};
use seawall::entry::{About, Entry, Head, Stored};
use seawall::key::{Caller, Key, Survey, Url};
use seawall::ledger::{self, Ledger, Position, Prints, Record, Standing};
use seawall::memory::{Memory, Slot};
use seawall::route::{Route, Routes};
use seawall::rules::{self, Encoding, Exchange, Freshness, Verdict};
use seawall::telemetry::Metrics;

// The same allocator as the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_main!(per_request);
criterion_group! {
    name = per_request;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = route, key, caching_rules, ledger_check, memory, entry
}

fn route(criterion: &mut Criterion) {
    for count in [0, 10, 1000] {
        let routes = routes(count);
        let path = format!("/service{}/shops/42", count / 2);
        assert_eq!(routes.find(HOST, &path).route.index, count / 2);
        criterion.bench_function(&format!("route/match among {count}"), |bench| {
            bench.iter(|| routes.find(black_box(HOST), black_box(&path)).route.index)
        });
    }
}

fn key(criterion: &mut Criterion) {
    let routes = routes(0);
    for (name, request) in [("plain", request(&[])), ("browser", request(BROWSER))] {
        criterion.bench_function(&format!("key/{name} request"), |bench| {
            bench.iter(|| {
                let url = Url::of(black_box(&request), false);
                survey(&request, &routes.all()[0], &url).key(&url)
            })
        });
    }
}

fn caching_rules(criterion: &mut Criterion) {
    let (routes, request, policy) = (routes(0), request(BROWSER), CacheSettings::default());
    let url = Url::of(&request, false);
    let survey = survey(&request, &routes.all()[0], &url);
    let bypass = || rules::bypass(&request.method, false, black_box(url.path()), black_box(&survey), &policy);
    assert!(bypass().is_none());
    criterion.bench_function("rules/request", |bench| bench.iter(bypass));

    let exchange = Exchange {
        url: &url,
        credential: None,
        is_probe: false,
        status: StatusCode::OK,
        headers: &headers(REPLY),
        received: SystemTime::now(),
        delay: 1,
        chance: 0.5,
    };
    let judge = || rules::judge(black_box(&exchange), &policy);
    assert!(matches!(judge(), Verdict::Store(_)));
    criterion.bench_function("rules/reply", |bench| bench.iter(judge));
}

fn ledger_check(criterion: &mut Criterion) {
    let request = request(&[]);
    let url = Url::of(&request, false);
    let ledger = Ledger::new(ledger::CAPACITY);
    for number in 0..30_000 {
        let other = Url { host: HOST.into(), target: format!("/orders/{number}").into() };
        ledger.apply(&[Record::path(&other), Record::prefix(&other), Record::tag(&format!("order-{number}"))], None);
    }
    let before_writes = ledger.head();
    for number in 0..100 {
        ledger.apply(&[Record::path(&Url { host: HOST.into(), target: format!("/carts/{number}").into() })], None);
    }
    let (entry, prints) = (Entry::new(about(), Bytes::new(), &url, 0, Standing::Clear), Prints::of(&url));
    assert_eq!(entry.standing(&url, &ledger), Standing::Clear);
    criterion.bench_function("ledger/no purge since the last read", |bench| {
        bench.iter(|| black_box(&entry).standing(&url, &ledger))
    });
    for (case, stamp) in [("100 unrelated writes", before_writes), ("90,000 unrelated purges", 0)] {
        criterion.bench_function(&format!("ledger/after {case}"), |bench| {
            bench.iter(|| ledger.check_quickly(black_box(stamp), &entry.about.subject(&url), prints))
        });
    }
    criterion.bench_function("ledger/prints of a new entry", |bench| bench.iter(|| Prints::of(black_box(&url))));
}

fn memory(criterion: &mut Criterion) {
    for count in [1_u32, 30_000] {
        let memory = Memory::new(256 << 20);
        let keys: Vec<Key> = (0..count).map(|number| Key::of(&number.to_be_bytes())).collect();
        for key in &keys {
            memory.put(
                *key,
                Slot::Entry(Arc::new(Entry::new(about(), Bytes::new(), &Url::parse("/").unwrap(), 0, Standing::Clear))),
            );
        }
        assert_eq!(memory.usage().0, u64::from(count));
        let mut keys = keys.iter().cycle();
        criterion.bench_function(&format!("memory/hit among {count}"), |bench| {
            bench.iter(|| keys.next().and_then(|key| memory.get(key)))
        });
    }
}

fn entry(criterion: &mut Criterion) {
    let (about, key, reply) = (about(), Key::of(b"key"), headers(REPLY));
    for kibibytes in [1, 64] {
        let body = Bytes::from(vec![b'x'; kibibytes << 10]);
        let encode = || about.encode(black_box(&body), key, 0).map(|mut parts| parts.take_rest());
        let encoded = encode().expect("the entry has a position");
        assert!(Stored::decode(&encoded, key, 0).is_some());
        criterion.bench_function(&format!("entry/encode {kibibytes} KiB"), |bench| bench.iter(encode));
        criterion.bench_function(&format!("entry/decode {kibibytes} KiB"), |bench| {
            bench.iter(|| Stored::decode(black_box(&encoded), key, 0))
        });
    }
    criterion.bench_function("head/pack for storing", |bench| bench.iter(|| Head::pack(black_box(&reply), |_| true)));
    criterion.bench_function("head/unpack for a hit", |bench| bench.iter(|| black_box(&about.head).unpack(3)));
}

fn routes(count: usize) -> Routes {
    let route = |number| RouteSettings { path: format!("/service{number}/shops/{{id}}"), ..Default::default() };
    let config = Config { routes: (0..count).map(route).collect(), ..Default::default() };
    Routes::new(&config, &Metrics::new(1).expect("metrics register")).expect("the routes are valid")
}

fn request(lines: &[(&'static str, &'static str)]) -> Parts {
    let (mut request, ()) = Request::get("/shops/42?fields=name,stock").body(()).expect("a valid target").into_parts();
    request.headers = headers(&[&[("host", HOST)], lines].concat());
    request
}

fn survey<'a>(request: &'a Parts, route: &'a Route, url: &Url) -> Survey<'a> {
    Survey::new(Caller { headers: &request.headers, sharing: &route.sharing, address: None, tls: false }, url)
}

fn about() -> About {
    About {
        id: 1,
        status: StatusCode::OK,
        head: Head::pack(&headers(REPLY), |_| true),
        tags: "shops\nshop-42".into(),
        encoding: Encoding::Plain,
        received: 0,
        freshness: Freshness { fresh_for: 3_600_000, ..Default::default() },
        took: 1,
        position: Some(Position { epoch: 1, number: 1 }),
    }
}

fn headers(lines: &[(&'static str, &'static str)]) -> HeaderMap {
    lines.iter().map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect()
}

const HOST: &str = "shop.test";
const BROWSER: &[(&str, &str)] = &[
    ("user-agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
    ("accept", "application/json, text/plain, */*"),
    ("accept-language", "en-GB,en;q=0.7"),
    ("accept-encoding", "gzip, deflate, br, zstd"),
    ("referer", "https://shop.test/shops"),
    ("sec-fetch-dest", "empty"),
    ("sec-fetch-mode", "cors"),
    ("sec-fetch-site", "same-origin"),
];
const REPLY: &[(&str, &str)] = &[
    ("server", "nginx"),
    ("content-type", "application/json"),
    ("content-length", "1024"),
    ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT"),
    ("etag", "\"6955b900-400\""),
    ("cache-control", "public, max-age=3600"),
];
