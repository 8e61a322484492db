//! Keeps a filter current: builds it when it is due, takes other nodes' builds, and trades learned ids with them.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::bits::Bits;
use super::filter::{Filter, LEARNED};
use super::source;
use crate::config::{BloomSettings, Source};
use crate::redis::connection::RedisError;
use crate::redis::filters::{PAGE, SharedFilter};
use crate::redis::once::Once;

pub struct Upkeep {
    pub filter: Arc<Filter>,
    pub settings: BloomSettings,
    /// The name of a build among the fleet's tasks.
    pub task: String,
    pub fleet: Option<(Once, SharedFilter)>,
}

#[derive(Default)]
struct State {
    build: Option<Build>,
    /// Set while the source fails.
    retry: Option<Instant>,
    pause: Duration,
    /// The checksum of a build in Redis that could not be decoded.
    unreadable: Option<[u8; 8]>,
}

impl State {
    fn is_due(&self) -> bool {
        self.retry.or(self.build.map(|build| build.due)).is_none_or(|due| due <= Instant::now())
    }

    fn is_stranded(&self) -> bool {
        self.build.is_none() && self.retry.is_some()
    }
}

#[derive(Clone, Copy)]
struct Build {
    checksum: [u8; 8],
    due: Instant,
}

impl Upkeep {
    pub async fn run(self) {
        let Some((once, shared)) = &self.fleet else { return self.keep_built().await };
        once.connected().await;
        // Before the first build, which would otherwise turn away the ids that only the fleet knows.
        let mut cursor = 0.0;
        let _tried_again_below = self.trade_learned(shared, &mut cursor).await;
        let trading = async {
            loop {
                sleep(TICK).await;
                let _tried_again_next = self.trade_learned(shared, &mut cursor).await;
            }
        };
        tokio::join!(self.keep_built(), trading);
    }

    async fn keep_built(&self) {
        let mut file = match &self.settings.source {
            Source::File(path) => Some(Watch::start(path).await),
            _ => None,
        };
        let (mut state, mut asked) = (State::default(), false);
        loop {
            // A file is at hand and may be newer than the fleet's build, which only stands in while it cannot be read.
            if file.is_none() || state.is_stranded() {
                self.adopt(&mut state).await;
            }
            if let Some(file) = &mut file {
                asked |= file.has_changed().await;
            }
            if asked || state.is_due() {
                match self.build_once(file.is_some()).await {
                    Some(Ok(build)) => state = State { build: Some(build), ..State::default() },
                    Some(Err(error)) => self.back_off(&mut state, &error),
                    None => _ = self.adopt(&mut state).await,
                }
            }
            asked = timeout(TICK, self.filter.rebuild_now.notified()).await.is_ok();
        }
    }

    fn back_off(&self, state: &mut State, error: &anyhow::Error) {
        let meanwhile = if state.build.is_some() { "keeping the old filter" } else { "letting every id through" };
        let (source, error) = (&self.settings.source, format!("{error:#}"));
        tracing::warn!(%source, error, "cannot read the id list; {meanwhile}");
        state.pause = (state.pause * 2).clamp(TICK, LONGEST_PAUSE).min(self.settings.rebuild);
        state.retry = Some(Instant::now() + state.pause);
    }

    /// `None` where another node did it.
    async fn build_once(&self, is_local: bool) -> Option<anyhow::Result<Build>> {
        match &self.fleet {
            Some((once, _)) if !is_local => {
                once.run(&self.task, (self.settings.rebuild / 2).min(TICK), self.build()).await
            }
            _ => Some(self.build().await),
        }
    }

    async fn build(&self) -> anyhow::Result<Build> {
        let (began, shared) = (Instant::now(), self.fleet.as_ref().map(|(_, shared)| shared));
        let bits = source::build(&self.settings, shared).await?;
        let (encoded, ids) = (Bytes::from(bits.encode()), bits.ids());
        self.filter.install(bits);
        let (source, bytes, ms) = (&self.settings.source, encoded.len(), began.elapsed().as_millis() as u64);
        tracing::info!(%source, ids, bytes, ms, "built the id filter");
        let checksum = encoded.last_chunk().copied().unwrap_or_default();
        if let Some(shared) = shared
            && let Err(error) = shared.upload(encoded).await
        {
            tracing::warn!(%source, %error, "cannot share the id filter; other nodes will read the source");
        }
        Ok(Build { checksum, due: Instant::now() + self.settings.rebuild })
    }

    /// Takes the fleet's build if it is newer than ours. An overdue one lacks new ids, so it is a last resort.
    async fn adopt(&self, state: &mut State) -> Option<()> {
        let (_, shared) = self.fleet.as_ref()?;
        let snapshot = shared.peek().await.ok()?.filter(|snapshot| state.unreadable != Some(snapshot.build))?;
        let left = self.settings.rebuild.checked_sub(snapshot.age);
        let theirs = Build { checksum: snapshot.build, due: Instant::now() + left.unwrap_or_default() };
        // Our own build, read back, is due a moment later than we think.
        let is_newer = left.is_some() && state.build.is_none_or(|ours| theirs.due > ours.due + TICK / 2);
        if !is_newer && !state.is_stranded() {
            return None;
        }
        if state.build.is_none_or(|ours| ours.checksum != theirs.checksum) {
            let bits = Bits::decode(&shared.download().await.ok()?, self.settings.false_positive_rate);
            state.unreadable = bits.is_none().then_some(theirs.checksum);
            let ids = bits.as_ref()?.ids();
            self.filter.install(bits?);
            tracing::info!(source = %self.settings.source, ids, "took the id filter from Redis");
        }
        (state.build, state.retry) = (Some(theirs), None);
        Some(())
    }

    /// The log brings a new id to live nodes at once. This brings it to those that join later, or missed the record.
    async fn trade_learned(&self, shared: &SharedFilter, cursor: &mut f64) -> Result<(), RedisError> {
        let unshared = self.filter.take_unshared();
        for (index, page) in unshared.chunks(PAGE).enumerate() {
            if shared.learn(page, LEARNED).await.is_err() {
                self.filter.keep_unshared(&unshared[index * PAGE..]);
                break;
            }
        }
        loop {
            let page = shared.learned(cursor).await?;
            for &digest in &page {
                self.filter.learn(digest);
            }
            if page.len() < PAGE {
                return Ok(());
            }
        }
    }
}

/// Notices that a file has changed, once it has stopped changing: half a list would turn real ids away.
struct Watch<'a> {
    path: &'a Path,
    read: Option<(SystemTime, u64)>,
    seen: Option<(SystemTime, u64)>,
}

impl<'a> Watch<'a> {
    async fn start(path: &'a Path) -> Self {
        let now = Self::look(path).await;
        Self { path, read: now, seen: now }
    }

    async fn has_changed(&mut self) -> bool {
        let now = Self::look(self.path).await;
        let is_settled = std::mem::replace(&mut self.seen, now) == now;
        is_settled && std::mem::replace(&mut self.read, now) != now
    }

    async fn look(path: &Path) -> Option<(SystemTime, u64)> {
        let file = tokio::fs::metadata(path).await.ok()?;
        Some((file.modified().ok()?, file.len()))
    }
}

const TICK: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
