//! One warm-up: gathers its URLs, then asks for each at a bounded rate.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, ACCEPT_ENCODING, CACHE_STATUS, LOCATION};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until, timeout};

use super::Fetch;
use super::progress::Tally;
use super::sitemap::{LARGEST_SITEMAP, Sitemap};
use super::urls::{self, Urls};
use crate::body::Body;
use crate::config::{Source, WarmSettings};
use crate::flight::Spool;
use crate::guard::list;
use crate::key::list_items;
use crate::telemetry::Metrics;

pub struct Client {
    fetch: Fetch,
    metrics: Arc<Metrics>,
    /// Shared by all warm-ups, so that together they keep to the rate.
    next_turn: Mutex<Instant>,
}

impl Client {
    pub fn new(fetch: Fetch, metrics: Arc<Metrics>) -> Self {
        Self { fetch, metrics, next_turn: Instant::now().into() }
    }

    pub async fn warm(&self, plan: &WarmSettings, tally: &Tally) {
        let urls = self.gather(plan, tally).await.into_vec();
        let (variants, requests) = (plan.headers.len(), urls.len() * plan.headers.len());
        tally.expect(requests);
        let urls = &urls;
        let warm_one = |request: usize| async move {
            let url = &urls[request / variants];
            let result = self.fill(plan, url, &plan.headers[request % variants].0).await;
            self.metrics.warmed.with_label_values(&[if result.is_ok() { "ok" } else { "failed" }]).inc();
            result.map_or_else(|error| tally.failed(url, &error), |()| tally.succeeded());
        };
        stream::iter(0..requests).for_each_concurrent(usize::from(plan.concurrency.get()), warm_one).await;
        tally.finish();
    }

    /// A list that cannot be read is one failure, and the others are still used.
    async fn gather(&self, plan: &WarmSettings, tally: &Tally) -> Urls {
        let mut urls = Urls::default();
        if let Err(error) = urls.extend(plan.urls.clone()) {
            tally.failed("urls", &error);
        }
        if let Some(file) = &plan.file
            && let Err(error) = listed_in(file).await.and_then(|listed| urls.extend(listed))
        {
            tally.failed(&file.to_string_lossy(), &error);
        }
        let (mut queue, mut seen) = (VecDeque::from_iter(plan.sitemap.clone()), Urls::default());
        while let Some(source) = queue.pop_front() {
            let read = self.sitemap(plan, &source).await.and_then(|sitemap| {
                for child in sitemap.sitemaps {
                    ensure!(seen.len() < MOST_SITEMAPS, "more than the limit of {MOST_SITEMAPS} sitemaps");
                    if seen.insert(&child)? {
                        queue.push_back(Source::Url(child));
                    }
                }
                urls.extend(sitemap.pages)
            });
            match (read, source) {
                (Ok(()), _) => {}
                (Err(error), Source::Url(url)) => tally.failed(&url, &error),
                (Err(error), file) => tally.failed(&file.to_string(), &error),
            }
        }
        urls
    }

    /// Through the proxy, so that whatever an index names, only the origin is asked.
    async fn sitemap(&self, plan: &WarmSettings, source: &Source) -> anyhow::Result<Sitemap> {
        let url = match source.clone() {
            Source::Url(url) => url,
            Source::File(file) => return spawn_blocking(move || Sitemap::read(&file)).await?,
            Source::RedisSet(_) => bail!("a sitemap is a file or a URL"),
        };
        let mut headers = plan.headers.first().cloned().unwrap_or_default().0;
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.remove(ACCEPT_ENCODING);
        let reply = self.get(plan, &url, &headers).await?;
        if let Some(location) = reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection()) {
            let moved = urls::resolve(&url, location.to_str()?)?;
            return Ok(Sitemap { sitemaps: vec![moved], pages: Vec::new() });
        }
        ensure!(reply.status() == StatusCode::OK, "it answered {}", reply.status());
        let mut bytes = Vec::new();
        let keep = |chunk: &[u8]| {
            bytes.extend_from_slice(chunk);
            list::ensure_within(bytes.len(), LARGEST_SITEMAP)
        };
        read_body(reply.into_body(), keep).await?;
        spawn_blocking(move || Sitemap::parse(&bytes)).await?
    }

    async fn fill(&self, plan: &WarmSettings, url: &str, headers: &HeaderMap) -> anyhow::Result<()> {
        let reply = self.get(plan, url, headers).await?;
        // Ours is the last member of the list.
        let status = String::from_utf8_lossy(list_items(reply.headers(), &CACHE_STATUS).last().unwrap_or_default());
        let is_cached = status.split(';').any(|part| matches!(part.trim(), "hit" | "stored"));
        ensure!(reply.status().as_u16() < 400, "it answered {}", reply.status());
        ensure!(is_cached, "it was not cached: {status}");
        let arriving = reply.extensions().get::<Arc<Spool>>().cloned();
        read_body(reply.into_body(), |_| Ok(())).await?;
        if let Some(spool) = arriving {
            spool.whole().await.context("it was not cached: its body was too large, or too slow, to keep")?;
        }
        Ok(())
    }

    async fn get(&self, plan: &WarmSettings, url: &str, headers: &HeaderMap) -> anyhow::Result<Response<Body>> {
        let request = urls::request(url, plan.host.as_ref(), headers)?;
        let turn = {
            let mut next = self.next_turn.lock();
            let turn = Instant::now().max(*next);
            *next = turn + plan.rate.interval();
            turn
        };
        sleep_until(turn).await;
        timeout(LONGEST_WAIT, (self.fetch)(request)).await.context("no answer")
    }
}

async fn listed_in(file: &Path) -> anyhow::Result<Vec<String>> {
    let file = file.to_owned();
    spawn_blocking(move || urls::read_url_file(&file)).await?
}

async fn read_body(mut body: Body, mut each: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let whole = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(anyhow::Error::from_boxed).context("its body ended early")?;
            frame.data_ref().map_or(Ok(()), |chunk| each(chunk))?;
        }
        Ok(())
    };
    timeout(LONGEST_WAIT, whole).await.context("its body did not end")?
}

const MOST_SITEMAPS: usize = 50_000;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
