//! URLs as people list them, and the requests that clients would make for them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, ensure};
use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, Request, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::body::Body;
use crate::config::is_url_or_path;
use crate::guard::list::{self, Item};

/// Distinct URLs, within the limits of one warm-up.
#[derive(Default)]
pub struct Urls {
    places: HashMap<String, usize>,
    bytes: usize,
}

impl Urls {
    /// False for a URL that is there already.
    pub fn insert(&mut self, url: &str) -> anyhow::Result<bool> {
        if self.places.contains_key(url) {
            return Ok(false);
        }
        ensure_room(self.len())?;
        list::ensure_within(self.bytes + url.len(), LONGEST_LIST)?;
        self.bytes += url.len();
        self.places.insert(url.into(), self.len());
        Ok(true)
    }

    pub fn extend(&mut self, urls: Vec<String>) -> anyhow::Result<()> {
        urls.iter().try_for_each(|url| self.insert(url.trim()).map(drop))
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// In the order given, since people list what matters most first.
    pub fn into_vec(self) -> Vec<String> {
        let mut urls = Vec::from_iter(self.places);
        urls.sort_unstable_by_key(|(_, place)| *place);
        urls.into_iter().map(|(url, _)| url).collect()
    }
}

pub fn read_url_file(file: &Path) -> anyhow::Result<Vec<String>> {
    read_urls(&list::read_file(file, LONGEST_LIST)?)
}

/// The URLs in a list: one a line, a JSON array, or a column or field called `url`. Titles before the first are skipped.
pub fn read_urls(bytes: &[u8]) -> anyhow::Result<Vec<String>> {
    let (mut urls, mut title) = (Vec::new(), String::new());
    list::read(&list::unpack(bytes, LONGEST_LIST)?, "url", |item| {
        ensure_room(urls.len())?;
        match item {
            Item::Line(line)
                if urls.is_empty() && !is_url_or_path(line) && (line.contains(' ') || !line.contains('/')) =>
            {
                title = line.into();
            }
            Item::Line(line) => {
                let is_row =
                    |by| line.contains(by) && (by == '\t' || line.matches(by).count() == title.matches(by).count());
                ensure!(
                    ![',', ';', '\t'].into_iter().any(is_row),
                    "this looks like a table: call its column of URLs `url`"
                );
                urls.push(line.split_once(" #").map_or(line, |(url, _comment)| url.trim_end()).to_owned());
            }
            Item::Value(url) => urls.push(url.to_owned()),
        }
        Ok(())
    })?;
    ensure!(!urls.is_empty(), "it holds no URLs: expected one a line, a JSON array, or a column or field called `url`");
    Ok(urls)
}

pub fn request(url: &str, host: Option<&Authority>, headers: &HeaderMap) -> anyhow::Result<Request<Body>> {
    ensure!(is_url_or_path(url), "this is not a URL: it must start with http://, https:// or /");
    let url = utf8_percent_encode(url.split('#').next().unwrap_or(url), NOT_IN_URLS).to_string();
    let uri: Uri = if url.starts_with('/') {
        format!("http://{}{url}", host.context("a path needs a host: write a whole URL, or set `host` under [warm]")?)
            .parse()?
    } else {
        url.parse()?
    };
    let host = uri.authority().context("it has no host")?.as_str();
    ensure!(!host.contains('@'), "a URL with a user name cannot be warmed");
    let mut request = Request::new(Body::empty());
    *request.headers_mut() = headers.clone();
    request.headers_mut().insert(HOST, host.parse()?);
    *request.uri_mut() = uri;
    Ok(request)
}

/// Where a redirect from `url` leads.
pub fn resolve(url: &str, location: &str) -> anyhow::Result<String> {
    match reqwest::Url::parse(url) {
        Ok(url) => Ok(url.join(location)?.into()),
        Err(_only_a_path) => Ok(location.into()),
    }
}

fn ensure_room(urls: usize) -> anyhow::Result<()> {
    ensure!(urls < MOST_URLS, "more than the limit of {MOST_URLS} URLs");
    Ok(())
}

pub const LONGEST_LIST: usize = 256 << 20;
const MOST_URLS: usize = 1_000_000;
const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_urls_reads_the_same_however_it_was_saved() {
        for saved in [
            "http://shop.test/a?ids=1,2\n/b",
            "\u{feff}Top pages, 1/5/2026\r\nAddress\r\n\r\n\"http://shop.test/a?ids=1,2\"\r\n/b # the second\r\n",
            "views,URL\n9,\"http://shop.test/a?ids=1,2\"\n3,/b\n",
            r#"{"urls": ["http://shop.test/a?ids=1,2", {"url": "/b"}]}"#,
        ] {
            assert_eq!(read_urls(saved.as_bytes()).unwrap(), ["http://shop.test/a?ids=1,2", "/b"], "{saved:?}");
        }
    }

    #[test]
    fn a_list_that_would_be_misread_is_refused() {
        for (saved, cause) in [("page,views\n/a,9\n", "line 2: this looks like a table"), ("url\n", "no URLs")] {
            assert!(format!("{:#}", read_urls(saved.as_bytes()).unwrap_err()).contains(cause), "{saved:?}");
        }
        assert!(format!("{:#}", read_urls("/\n".repeat(MOST_URLS + 1).as_bytes()).unwrap_err()).contains("limit"));
    }

    #[test]
    fn a_url_is_asked_for_as_a_client_would() {
        let host = Authority::from_static("shop.test:8080");
        let request = request("/café menu?q=a%20b#top", Some(&host), &HeaderMap::new()).unwrap();
        assert_eq!(request.uri(), "http://shop.test:8080/caf%C3%A9%20menu?q=a%20b");
        assert_eq!(request.headers()[HOST], "shop.test:8080");
    }
}
