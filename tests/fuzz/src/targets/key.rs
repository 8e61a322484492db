//! Headers and cookies in the key: no header hides a credential, or passes for another.

use std::sync::LazyLock;

use http::{HeaderMap, Method};
use seawall::key::{Accepts, Caller, Key, Survey, Url, kept_cookies};
use seawall::route::Routes;
use seawall::rules::bypass;

use crate::input::{headers, routes, split, texts, with};

pub fn check(input: &[u8]) {
    let (first, second) = split(input, 0);
    let (sent, other) = (headers(first), headers(second));
    assert_eq!(key(&sent), key(&with(&with(&sent, "x-request-id", "1"), "cookie", "_ga=1")));
    for (name, value) in [("authorization", "z"), ("cookie", "sid=z"), ("x-api-key", "z")] {
        let signed = with(&sent, name, value);
        assert_ne!(key(&sent), key(&signed), "{name}");
        let policy = ROUTES.find("", "/").route.policy();
        assert!(bypass(&Method::GET, false, "/", &survey(&signed, "/"), policy).is_some(), "{name}");
    }
    for (name, value) in [("x-tenant", "z"), ("x-forwarded-host", "z"), ("forwarded", "host=z")] {
        assert_ne!(key(&sent), key(&with(&sent, name, value)), "{name}");
    }
    if key(&sent) == key(&other) {
        for name in ["authorization", "x-tenant", "x-forwarded-host", "accept"] {
            assert_eq!(meaning(&sent, name), meaning(&other, name), "{name}");
        }
        let sharing = &ROUTES.find("", "/mine").route.sharing;
        assert!(kept_cookies(&sent, sharing).eq(kept_cookies(&other, sharing)));
    }
    let accepts = Accepts::of(&sent);
    assert!(accepts.allows(accepts.to_ask()) && accepts.allows(accepts.smallest()));
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "authorization: Bearer a\nx-tenant: 1, 2\0x-tenant: 1\nx-tenant: 2\nauthorization: Bearer a",
        "cookie: _ga=1; sid=\"a;b\"; bare\0cookie: sid=\"a\ncookie: b\";bare",
        "forwarded: for=\"[::1]:7\";host=\"a;for=1\", for=192.0.2.1;proto=https\nx_forwarded_host: a",
        "accept: a/b, c/d;q=\"1, 2\"\naccept-language: EN, de\naccept-encoding: gzip;q=0, br, *",
        "user-agent: kube-probe/1\nrange: items=0-9\nif-match: *\nupgrade: websocket",
    ])
}

fn survey<'a>(headers: &'a HeaderMap, path: &'a str) -> Survey<'a> {
    let sharing = &ROUTES.find("", path).route.sharing;
    Survey::new(Caller { headers, sharing, address: None, tls: false }, &Url::parse(path).unwrap())
}

fn key(headers: &HeaderMap) -> Key {
    survey(headers, "/mine").key(&Url::parse("/mine").unwrap())
}

/// A header's items, however they are spread over lines.
fn meaning<'a>(headers: &'a HeaderMap, name: &str) -> Vec<&'a [u8]> {
    let items = headers.get_all(name).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    items.map(<[u8]>::trim_ascii).collect()
}

static ROUTES: LazyLock<Routes> = LazyLock::new(|| routes("route = [{ path = '/mine', credentials = 'per_user' }]"));
