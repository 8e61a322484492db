//! The addresses behind an origin's URLs: found by DNS, taken in turn, and checked when they have failed.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::{BoxFuture, join_all};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::dial::Target;
use super::error::{Cause, OriginError};
use super::http1::Http1;
use super::pool::{Backend, Pool};
use super::report::Reporter;
use crate::body::Tether;

pub struct Balancer {
    targets: Vec<Arc<Target>>,
    members: ArcSwap<Vec<Member>>,
    turn: AtomicUsize,
    /// When names were last looked up, and how that went.
    lookup: tokio::sync::Mutex<Option<(Instant, Result<(), OriginError>)>>,
    resolver: Resolver,
    workers: usize,
    reporter: Arc<Reporter>,
}

/// Finds the addresses of a name and port.
pub type Resolver = Box<dyn Fn(String, u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

#[derive(Clone)]
struct Member {
    backend: Arc<Backend>,
    /// One for each worker.
    pools: Vec<Arc<Pool>>,
}

impl Balancer {
    pub fn new(targets: Vec<Arc<Target>>, workers: usize, resolver: Resolver, reporter: Arc<Reporter>) -> Self {
        let (members, turn, lookup) = Default::default();
        Self { targets, members, turn, lookup, resolver, workers: workers.max(1), reporter }
    }

    /// The next address that this call has not `tried`. Those set aside are used only when no other is left.
    pub fn pick(&self, worker: usize, tried: &[SocketAddr]) -> Option<Arc<Pool>> {
        let members = self.members.load();
        let turn = if members.len() > 1 { self.turn.fetch_add(1, Relaxed) } else { 0 };
        let untried = members.iter().filter(|member| !tried.contains(&member.backend.address));
        let healthy = untried.clone().filter(|member| !member.backend.is_set_aside());
        let member = in_turn(healthy, turn).or_else(|| in_turn(untried, turn))?;
        member.pools.get(worker).or(member.pools.first()).cloned()
    }

    /// The connection that a client has kept, if it leads to this origin and not to another route's.
    pub fn reclaim(&self, tether: &Tether) -> Option<(Arc<Pool>, Http1)> {
        let kept = tether.take::<(Arc<Pool>, Http1)>();
        kept.filter(|(pool, _)| self.targets.iter().any(|target| Arc::ptr_eq(target, &pool.backend.target)))
    }

    pub fn addresses(&self) -> usize {
        self.members.load().len()
    }

    /// Looks the names up, unless that has just been done. A name that fails keeps the addresses it had.
    pub async fn resolve(&self) -> Result<(), OriginError> {
        let mut lookup = self.lookup.lock().await;
        if let Some((_, outcome)) = lookup.as_ref().filter(|(at, _)| at.elapsed() < LOOKUP_GAP) {
            return outcome.clone();
        }
        let known = self.members.load_full();
        let (mut members, mut outcome) = (Vec::new(), Err(Cause::NoOrigin.into()));
        let answers = join_all(self.targets.iter().map(|target| self.look_up(target))).await;
        for (target, answer) in self.targets.iter().zip(answers) {
            let known = known.iter().filter(|member| Arc::ptr_eq(&member.backend.target, target));
            match answer {
                Ok(addresses) => members.extend(addresses.into_iter().map(|address| {
                    let same = known.clone().find(|member| member.backend.address == address);
                    same.cloned().unwrap_or_else(|| self.member(target, address))
                })),
                Err(error) => {
                    members.extend(known.cloned());
                    outcome = Err(OriginError::because(Cause::Dns, &error));
                }
            }
        }
        let outcome = if members.is_empty() { outcome } else { Ok(()) };
        self.members.store(Arc::new(members));
        *lookup = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// Tries a connection to each address that is set aside, so that no client has to.
    pub async fn check_failed(&self) {
        let members = self.members.load_full();
        let failed = members.iter().map(|member| &member.backend).filter(|backend| backend.is_set_aside());
        let checks = failed.map(|backend| async {
            if let Ok(Ok(_)) = timeout(CHECK_TIMEOUT, TcpStream::connect(backend.address)).await {
                backend.give_another_chance();
            }
        });
        join_all(checks).await;
    }

    pub fn sweep(&self) {
        self.members.load().iter().flat_map(|member| &member.pools).for_each(|pool| pool.sweep());
    }

    async fn look_up(&self, target: &Target) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = target.url.host.parse::<IpAddr>() {
            return Ok(vec![(address, target.url.port).into()]);
        }
        let mut addresses =
            timeout(LOOKUP_TIMEOUT, (self.resolver)(target.url.host.clone(), target.url.port)).await??;
        addresses.sort();
        addresses.dedup();
        if addresses.is_empty() { Err(io::Error::other("it has no address")) } else { Ok(addresses) }
    }

    fn member(&self, target: &Arc<Target>, address: SocketAddr) -> Member {
        let backend = Arc::new(Backend::new(target.clone(), address, self.reporter.clone()));
        Member { pools: (0..self.workers).map(|_| Arc::new(Pool::new(backend.clone()))).collect(), backend }
    }
}

pub fn system_resolver() -> Resolver {
    Box::new(|host, port| Box::pin(async move { Ok(tokio::net::lookup_host((host, port)).await?.collect()) }))
}

fn in_turn<I: Iterator + Clone>(mut choices: I, turn: usize) -> Option<I::Item> {
    let count = choices.clone().count();
    choices.nth(turn.checked_rem(count)?)
}

const LOOKUP_GAP: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
