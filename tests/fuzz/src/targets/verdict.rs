//! A reply's headers: nothing outweighs `private` or a cookie, and nothing is kept longer than it may be.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use seawall::config::{CacheSettings, Consistency};
use seawall::key::{Url, list_items};
use seawall::rules::{Directives, Exchange, Verdict, judge, take_tags, update_from_304};

use crate::input::{headers, split, texts, with};

pub fn check(input: &[u8]) {
    let [choices, status, rest @ ..] = input else { return };
    let chosen = |bit: u8| choices & 1 << bit != 0;
    let consistency = if chosen(0) { Consistency::Strict } else { CacheSettings::default().consistency };
    let policy =
        CacheSettings { consistency, override_origin: chosen(1), never_expire: chosen(2), ..Default::default() };
    let status = StatusCode::from_u16(STATUSES[usize::from(*status) % STATUSES.len()]).unwrap();
    let url = Url::parse("http://shop.test/a").unwrap();
    let verdict = |headers: &HeaderMap| {
        let received = SystemTime::UNIX_EPOCH + Duration::from_secs(1_609_718_400);
        let exchange =
            Exchange { url: &url, credential: None, is_probe: false, status, headers, received, delay: 9, chance: 1.0 };
        judge(&exchange, &policy)
    };
    let (reply, update) = split(rest, 0);
    let reply = headers(reply);

    for (name, value) in [("cache-control", "Private"), ("set-cookie", "a=b"), ("vary", "*")] {
        assert!(matches!(verdict(&with(&reply, name, value)), Verdict::Refuse(_)), "{name}");
    }
    let directives = Directives::of_reply(&reply);
    let lines = reply.get_all("cache-control").into_iter().map(|line| line.as_bytes());
    for line in lines.filter(|line| !line.contains(&b'"')) {
        let says =
            |word: &[u8]| line.split(|&byte| byte == b',').any(|item| item.trim_ascii().eq_ignore_ascii_case(word));
        assert!(directives.private || !says(b"private"));
        assert!(directives.no_store || directives.targeted || !says(b"no-store"));
    }
    if let Verdict::Store(kept) = verdict(&reply) {
        assert!(!directives.no_store || directives.must_understand);
        assert!(kept.age >= 0 && kept.while_revalidate >= 0 && kept.if_error >= 0, "{kept:?}");
        assert!(!(chosen(0) || kept.negative) || kept.while_revalidate + kept.if_error == 0, "{kept:?}");
        let declared = if directives.no_cache { Some(0) } else { directives.s_maxage.or(directives.max_age) };
        assert!(chosen(1) || declared.is_none_or(|lifetime| kept.age + kept.fresh_for <= lifetime), "{kept:?}");
    }

    let mut renewed = reply.clone();
    update_from_304(&mut renewed, &headers(update));
    let vary = http::header::VARY;
    assert!(list_items(&reply, &vary).all(|name| list_items(&renewed, &vary).any(|kept| kept == name)));
    assert_eq!(renewed.get("content-encoding"), reply.get("content-encoding"));
    assert!(take_tags(&mut renewed, false).iter().all(|tag| !tag.is_empty() && !tag.contains('\n')));
}

/// The first byte picks the settings and the second the status. A 304's headers follow the zero.
pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "00cache-control: public, max-age=60, s-maxage=\"9\"; stale-while-revalidate=5, stale-if-error=7\nage: 3",
        "10cache-control: no-cache=\"a, private\", must-revalidate, no-transform\netag: \"a\"\npragma: no-cache",
        "20cache-control: no-store, must-understand, private\ncdn-cache-control: max-age=9, no-cache=?0, a=(1)",
        "41expires: Mon, 04 Jan 2021 00:01:00 GMT\ndate: Mon Jan  4 00:00:00 2021\nlocation: //shop.test/a",
        "02vary: a, b\ncontent-encoding: gzip\nsurrogate-key: a b\ncache-tag: c,d\0vary: b\ncontent-encoding: br",
    ])
}

const STATUSES: [u16; 8] = [200, 301, 404, 204, 302, 500, 403, 299];
