//! Builds a filter's bits from a file, a URL or a Redis set.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use http::{HeaderMap, StatusCode};
use reqwest::redirect::Policy;
use rustls::RootCertStore;
use tokio::task::spawn_blocking;

use super::bits::Bits;
use super::id::{self, LONGEST_LIST};
use crate::config::{BloomSettings, Source, pem};
use crate::guard::list;
use crate::redis::filters::SharedFilter;

pub async fn build(settings: &BloomSettings, shared: Option<&SharedFilter>) -> anyhow::Result<Bits> {
    let (field, rate) = (settings.field.clone(), settings.false_positive_rate);
    let building = match settings.source.clone() {
        Source::File(path) => spawn_blocking(move || from_file(&path, &field, rate)),
        Source::Url(url) => {
            let list = download(&url, &settings.headers.0).await?;
            spawn_blocking(move || from_list(&list, &field, rate))
        }
        Source::RedisSet(set) => {
            let digests = scan(shared.context("there is no [redis]")?, &set).await?;
            spawn_blocking(move || Ok(Bits::of(&digests, rate)))
        }
    };
    building.await?
}

pub fn from_file(path: &Path, field: &str, false_positive_rate: f64) -> anyhow::Result<Bits> {
    from_list(&list::read_file(path, LONGEST_LIST)?, field, false_positive_rate)
}

/// The bits for the ids in a list. `field` names their column or JSON field, where there are several.
pub fn from_list(list: &[u8], field: &str, false_positive_rate: f64) -> anyhow::Result<Bits> {
    Ok(Bits::of(&id::read(list, field)?, false_positive_rate))
}

async fn download(url: &str, headers: &HeaderMap) -> anyhow::Result<Vec<u8>> {
    let url = reqwest::Url::parse(url)?;
    let is_plain = url.scheme() == "http";
    let request = spawn_blocking(move || client(is_plain)).await??.get(url).headers(headers.clone());
    let mut reply = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(reply.status() == StatusCode::OK, "it answered {}", reply.status());
    list::ensure_within(reply.content_length().unwrap_or(0).try_into()?, LONGEST_LIST)?;
    let mut list = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
        list::ensure_within(list.len() + chunk.len(), LONGEST_LIST)?;
        list.extend_from_slice(&chunk);
    }
    Ok(list)
}

fn client(is_plain: bool) -> anyhow::Result<reqwest::Client> {
    let roots = if is_plain { RootCertStore::empty() } else { pem::authorities("SSL_CERT_FILE", None)? };
    let tls = rustls::ClientConfig::builder_with_provider(pem::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    // The request's headers may be credentials, so they go to no other server.
    let redirects = Policy::custom(|attempt| match attempt.previous() {
        all @ [first, ..] if all.len() <= MOST_REDIRECTS && first.origin() == attempt.url().origin() => {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    let client = reqwest::Client::builder().tls_backend_preconfigured(tls).redirect(redirects).no_proxy();
    Ok(client
        .user_agent("seawall")
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(STALL_TIMEOUT)
        .timeout(TIMEOUT)
        .build()?)
}

async fn scan(shared: &SharedFilter, set: &str) -> anyhow::Result<Vec<u64>> {
    let (mut digests, mut cursor, mut largest) = (Vec::new(), 0, 0);
    loop {
        let (next, members, size) = shared.members(set, cursor).await?;
        ensure!(size > 0, "the set is empty, or does not exist");
        // The scan of a set that was deleted and is being filled again ends as if it were complete.
        largest = largest.max(size);
        ensure!(size > largest / 2, "the set shrank by half while it was read; replace it with RENAME");
        for member in members {
            // Clients that store JSON keep the quotes of a string.
            id::push(&mut digests, list::bare(&String::from_utf8_lossy(&member)))?;
        }
        if next == 0 {
            return Ok(digests);
        }
        cursor = next;
    }
}

const MOST_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(600);
