//! Fills the cache before clients ask: at start, on a schedule and on demand.

mod progress;
mod run;
mod sitemap;
mod urls;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chrono::Local;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::progress::Tally;
pub use self::progress::{Failure, Progress};
use self::run::Client;
pub use self::sitemap::Sitemap;
pub use self::urls::{LONGEST_LIST, read_url_file, read_urls};
use crate::body::Body;
use crate::config::{Headers, Source, WarmSettings};
use crate::redis::once::Once;
use crate::telemetry::Metrics;

/// Answers a request as the proxy would answer a client.
pub type Fetch = Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

/// Dropping it stops every warm-up.
pub struct Warmer {
    shared: Arc<Shared>,
    tasks: Mutex<JoinSet<()>>,
    runtime: Handle,
    ready_by: Instant,
}

/// What to warm now. One that names nothing warms what `[warm]` names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    pub urls: Vec<String>,
    /// A URL, never a file.
    pub sitemap: Option<String>,
    /// In place of `[warm] headers`.
    #[serde(deserialize_with = "one_or_many")]
    pub headers: Vec<BTreeMap<String, String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error("{MOST_RUNNING} warm-ups are running: wait for one to finish")]
    Busy,
    #[error("nothing to warm: name `urls` or a `sitemap`, here or under [warm]")]
    Empty,
    #[error("{0}")]
    Invalid(String),
}

struct Shared {
    settings: watch::Sender<WarmSettings>,
    client: Client,
    fleet: Option<Once>,
    runs: Mutex<VecDeque<Arc<Tally>>>,
    is_warm: AtomicBool,
}

impl Warmer {
    /// Runs the warm-up at start, and those on the schedule, on the current runtime.
    pub fn start(settings: &WarmSettings, fetch: Fetch, fleet: Option<Once>, metrics: Arc<Metrics>) -> Arc<Self> {
        let at_start = settings.at_start && settings.has_sources();
        let shared = Arc::new(Shared {
            settings: watch::Sender::new(settings.clone()),
            client: Client::new(fetch, metrics),
            fleet,
            runs: Mutex::default(),
            is_warm: AtomicBool::new(!at_start),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(shared.clone().keep_schedule(at_start));
        let ready_by = Instant::now() + settings.ready_wait;
        Arc::new(Self { shared, tasks: tasks.into(), runtime: Handle::current(), ready_by })
    }

    /// Applies to the warm-ups that begin from now on.
    pub fn reload(&self, settings: &WarmSettings) {
        self.shared.settings.send_replace(settings.clone());
    }

    /// Gives up the running warm-ups and the schedule.
    pub fn stop(&self) {
        self.tasks.lock().abort_all();
    }

    /// True once the fleet has finished the warm-up at start, or `ready_wait` has passed.
    pub fn is_ready(&self) -> bool {
        self.shared.is_warm.load(Ordering::Relaxed) || Instant::now() >= self.ready_by
    }

    /// Begins a warm-up on this node. The others find its entries in Redis.
    pub fn order(&self, order: Order) -> Result<Progress, OrderError> {
        let plan = order.over(self.shared.settings.borrow().clone())?;
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        if self.recent().iter().filter(|run| !run.finished).count() >= MOST_RUNNING {
            return Err(OrderError::Busy);
        }
        let (shared, tally) = (self.shared.clone(), self.shared.begin(&plan));
        let progress = tally.progress();
        tasks.spawn_on(async move { shared.client.warm(&plan, &tally).await }, &self.runtime);
        Ok(progress)
    }

    pub fn progress(&self, id: u64) -> Option<Progress> {
        self.shared.runs.lock().iter().find(|run| run.id == id).map(|run| run.progress())
    }

    /// This node's running and latest warm-ups, oldest first.
    pub fn recent(&self) -> Vec<Progress> {
        self.shared.runs.lock().iter().map(|run| run.progress()).collect()
    }
}

impl Shared {
    async fn keep_schedule(self: Arc<Self>, at_start: bool) {
        if at_start {
            if let Some(fleet) = &self.fleet {
                fleet.connected().await;
            }
            self.warm_once("start", REMEMBER_START).await;
            self.is_warm.store(true, Ordering::Relaxed);
        }
        let mut settings = self.settings.subscribe();
        let mut last = Local::now();
        loop {
            let schedule = settings.borrow_and_update().schedule.clone();
            let next = schedule.and_then(|cron| cron.find_next_occurrence(&last.max(Local::now()), false).ok());
            let comes = async {
                let Some(next) = next else { return std::future::pending().await };
                // In steps, because the wall clock may be set meanwhile.
                while let Ok(left) = (next - Local::now()).to_std() {
                    sleep(left.min(Duration::from_secs(60))).await;
                }
                next
            };
            tokio::select! {
                _ = settings.changed() => {}
                time = comes => {
                    last = time;
                    self.warm_once(&time.timestamp().to_string(), REMEMBER_SCHEDULED).await;
                }
            }
        }
    }

    async fn warm_once(&self, occasion: &str, remember: Duration) {
        let plan = self.settings.borrow().clone();
        if !plan.has_sources() {
            return;
        }
        let work = async { self.client.warm(&plan, &self.begin(&plan)).await };
        let Some(fleet) = &self.fleet else { return work.await };
        if fleet.run(&format!("warm:{}:{occasion}", name(&plan)), remember, work).await.is_none() {
            tracing::info!("another node did the warm-up");
        }
    }

    fn begin(&self, plan: &WarmSettings) -> Arc<Tally> {
        let mut runs = self.runs.lock();
        let id = runs.back().map_or(1, |last| last.id + 1);
        if runs.len() >= MOST_REMEMBERED
            && let Some(oldest) = runs.iter().position(|run| run.progress().finished)
        {
            runs.remove(oldest);
        }
        let tally = Arc::new(Tally::new(id, plan.urls.len() * plan.headers.len()));
        runs.push_back(tally.clone());
        tally
    }
}

impl Order {
    fn over(self, mut plan: WarmSettings) -> Result<WarmSettings, OrderError> {
        if !self.urls.is_empty() || self.sitemap.is_some() {
            (plan.urls, plan.file, plan.sitemap) = (self.urls, None, self.sitemap.map(Source::Url));
        }
        if self.headers.len() > MOST_VARIANTS {
            return Err(OrderError::Invalid(format!("more than the limit of {MOST_VARIANTS} sets of headers")));
        }
        if !self.headers.is_empty() {
            let headers = self.headers.into_iter().map(Headers::try_from);
            plan.headers = headers.collect::<Result<_, _>>().map_err(OrderError::Invalid)?;
        }
        if plan.has_sources() { Ok(plan) } else { Err(OrderError::Empty) }
    }
}

/// The same on nodes that would warm the same URLs, wherever they keep their files.
fn name(plan: &WarmSettings) -> String {
    let file = plan.file.as_deref().and_then(|file| file.file_name());
    let sitemap = match &plan.sitemap {
        Some(Source::File(file)) => file.file_name().map(|name| name.to_string_lossy().into_owned()),
        other => other.as_ref().map(Source::to_string),
    };
    blake3::hash(format!("{:?}", (&plan.urls, file, sitemap, &plan.host)).as_bytes()).to_hex()[..32].into()
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<BTreeMap<String, String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`headers` must be an object of strings, or an array of those")]
    enum Variants {
        One(BTreeMap<String, String>),
        Many(Vec<BTreeMap<String, String>>),
    }

    Ok(match Variants::deserialize(from)? {
        Variants::One(one) => vec![one],
        Variants::Many(many) => many,
    })
}

const MOST_RUNNING: usize = 4;
const MOST_REMEMBERED: usize = 20;
const MOST_VARIANTS: usize = 64;
/// Nodes that start within this time of a finished warm-up do not repeat it.
const REMEMBER_START: Duration = Duration::from_secs(60);
/// Longer than nodes' clocks differ.
const REMEMBER_SCHEDULED: Duration = Duration::from_secs(600);
