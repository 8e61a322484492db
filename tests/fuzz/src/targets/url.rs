//! URLs: normalising only reorders, a purge finds what it names, and a log gets no query value.

use std::sync::LazyLock;

use seawall::guard::redact;
use seawall::key::Url;
use seawall::ledger::{Ledger, Record, Standing, Subject};
use seawall::route::Routes;

use crate::input::{routes, texts};

pub fn check(input: &[u8]) {
    let Ok(input) = str::from_utf8(input) else { return };
    let (text, location) = input.split_once('\n').unwrap_or((input, ""));
    let Some(url) = Url::parse(text) else { return };
    assert!(url.target.starts_with('/') && !url.target.contains('#'));
    assert!(url.resolve(location).is_none_or(|to| to.host == url.host));

    let sharing = &ROUTES.find(&url.host, url.path()).route.sharing;
    let normal = url.normalised(sharing);
    assert_eq!(normal.normalised(sharing), normal);
    assert_eq!((normal.path(), pairs(&normal)), (url.path(), pairs(&url)));

    let cut = url.target.floor_char_boundary(location.len().max(1));
    let prefix = Url { host: "".into(), target: url.target[..cut].into() };
    // A prefix that ends inside an escape is not a prefix of what the escape stands for.
    let whole_escapes = !prefix.target.bytes().rev().take(2).any(|byte| byte == b'%');
    for record in
        [Record::url(&url), Record::path(&url)].into_iter().chain(whole_escapes.then(|| Record::prefix(&prefix)))
    {
        let ledger = Ledger::new(4);
        ledger.apply(&[record], None);
        assert_eq!(ledger.check(0, &Subject { url: &url, tags: "", negative: false }), Standing::Purged, "{record:?}");
    }

    if !text.contains("hunter2") {
        let signed = format!("{text}{}token=hunter2", if text.contains('?') { '&' } else { '?' });
        assert!(!redact::query(&signed).contains("hunter2") && !redact::credentials(&signed).contains("hunter2"));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "HTTPS://Shop.test:443/a/%2e/b/?z=1&%61=2&a=1#top\n../c?d",
        "/é?a;b=&&=\n//other.test/",
        "http://u:p@[::1]:8?x",
    ])
}

fn pairs<'a>(url: &'a Url) -> Vec<&'a str> {
    let mut pairs: Vec<_> = url.query().into_iter().flat_map(|query| query.split('&')).collect();
    pairs.sort_unstable();
    pairs
}

static ROUTES: LazyLock<Routes> =
    LazyLock::new(|| routes("cache.sort_query = true\nroute = [{ host = '*.test', path = '/a/{b}/{*c}' }]"));
