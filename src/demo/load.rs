//! Many clients that ask for shops by id, and a tally of what they got.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::client::Client;
use super::shop::SHOPS;
use crate::server::Workers;

pub struct Load {
    pub address: SocketAddr,
    pub host: String,
    pub clients: usize,
    /// From one request's start to the next one's, over all clients. Zero is as fast as they can.
    pub pace: Duration,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Requests that got neither the real shop nor, for an unknown id, a 404.
    pub errors: usize,
    pub real_ids: usize,
    pub real_id_errors: usize,
    pub hits: usize,
    pub stale: usize,
    /// Replies that had to come from the origin.
    pub waited: usize,
    times: Vec<Duration>,
}

impl Load {
    /// `plan` gives the id to ask for in the request with each number, or ends the load.
    pub async fn run(self, plan: impl Fn(usize) -> Option<usize> + Send + Sync + 'static) -> anyhow::Result<Tally> {
        let thread = Workers::start(1)?;
        thread.handles()[0].spawn(self.drive(Arc::new(plan))).await?
    }

    async fn drive(self, plan: Arc<dyn Fn(usize) -> Option<usize> + Send + Sync>) -> anyhow::Result<Tally> {
        let mut clients = Vec::new();
        for _ in 0..self.clients {
            let client = Client::connected(self.address, &self.host).await;
            clients.push(client.with_context(|| format!("cannot open {} connections (see ulimit -n)", self.clients))?);
        }
        let (next, tally, started) = (Arc::new(AtomicUsize::new(0)), Arc::<Mutex<Tally>>::default(), Instant::now());
        let mut tasks = JoinSet::new();
        for mut client in clients {
            let (next, tally, plan) = (next.clone(), tally.clone(), plan.clone());
            tasks.spawn(async move {
                loop {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    if !self.pace.is_zero() {
                        tokio::time::sleep_until(started + self.pace.mul_f64(number as f64)).await;
                    }
                    let Some(id) = plan(number) else { return };
                    let asked = Instant::now();
                    let reply = client.send(Request::get(format!("/shops/{id}"))).await;
                    tally.lock().add(id, reply.ok().as_ref(), asked.elapsed());
                }
            });
        }
        tasks.join_all().await;
        Ok(std::mem::take(&mut tally.lock()))
    }
}

impl Tally {
    pub fn requests(&self) -> usize {
        self.times.len()
    }

    pub fn p99(&self) -> Duration {
        percentile(&self.times, 99)
    }

    fn add(&mut self, id: usize, reply: Option<&Response<Bytes>>, time: Duration) {
        let is_real = id <= SHOPS;
        let is_right = reply.is_some_and(|reply| match is_real {
            true => reply.status() == StatusCode::OK && reply.body().starts_with(format!("{{\"id\":{id},").as_bytes()),
            false => reply.status() == StatusCode::NOT_FOUND,
        });
        self.times.push(time);
        self.errors += usize::from(!is_right);
        self.real_ids += usize::from(is_real);
        self.real_id_errors += usize::from(is_real && !is_right);
        match reply.and_then(|reply| reply.headers().get("x-cache")).map(|outcome| outcome.as_bytes()) {
            Some(b"HIT") => self.hits += 1,
            Some(b"STALE") => self.stale += 1,
            Some(b"MISS" | b"PASS") => self.waited += 1,
            _ => {}
        }
    }
}

/// An id that no shop has.
pub fn unknown_id() -> usize {
    fastrand::usize(SHOPS + 1..1_000_000_000)
}

/// The least of `times` that `rank` percent of them do not pass; zero where there are none.
pub fn percentile(times: &[Duration], rank: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted.get((sorted.len() * rank).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_with_another_shop_or_a_wrong_status_is_an_error() {
        let reply = |status, body: &'static str| Response::builder().status(status).body(body.into()).unwrap();
        let mut tally = Tally::default();
        tally.add(7, Some(&reply(200, r#"{"id":7,"name":""}"#)), Duration::ZERO);
        tally.add(SHOPS + 1, Some(&reply(404, "")), Duration::ZERO);
        assert_eq!(tally.errors, 0);
        tally.add(7, Some(&reply(200, r#"{"id":77,"name":""}"#)), Duration::ZERO);
        tally.add(7, Some(&reply(404, "")), Duration::ZERO);
        tally.add(7, None, Duration::ZERO);
        tally.add(SHOPS + 1, Some(&reply(503, "")), Duration::ZERO);
        assert_eq!((tally.errors, tally.real_id_errors), (4, 3));
    }

    #[test]
    fn percentiles_go_by_rank() {
        let times: Vec<_> = (1..=200).rev().map(Duration::from_secs).collect();
        assert_eq!([10, 99, 100].map(|rank| percentile(&times, rank).as_secs()), [20, 198, 200]);
        assert_eq!(percentile(&[], 99), Duration::ZERO);
    }
}
