//! One worker's connections: it starts them, sweeps them once a second, and drains them at the end.

use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::activity::Activity;
use super::patience::{Patience, SWEEP, Verdict};
use super::service::Service;
use super::{Handler, Peer, Shared, connection};

pub struct Lane {
    worker: usize,
    handler: Arc<dyn Handler>,
    shared: Arc<Shared>,
    load: Arc<Load>,
    tasks: JoinSet<std::io::Result<()>>,
    watched: HashMap<Id, Watched>,
}

/// The acceptor's end of a lane. Dropping it drains the lane.
pub struct Entrance {
    arrivals: mpsc::UnboundedSender<Arrival>,
    load: Arc<Load>,
}

#[derive(Default)]
struct Load {
    connections: AtomicUsize,
    crowded: AtomicBool,
}

struct Arrival {
    stream: TcpStream,
    from: IpAddr,
    place: Place,
}

/// One connection's share of the counts.
struct Place(Arc<Load>, Arc<Shared>);

struct Watched {
    activity: Arc<Activity>,
    patience: Patience,
    task: AbortHandle,
    _place: Place,
}

impl Lane {
    /// The future is to run on the worker. Dropping it closes the lane's connections.
    pub fn open(worker: usize, handler: Arc<dyn Handler>, shared: Arc<Shared>) -> (Entrance, impl Future<Output = ()>) {
        let (arrivals, arrived) = mpsc::unbounded_channel();
        let load = Arc::<Load>::default();
        let entrance = Entrance { arrivals, load: load.clone() };
        let lane = Self { worker, handler, shared, load, tasks: JoinSet::new(), watched: HashMap::default() };
        (entrance, lane.run(arrived))
    }

    async fn run(mut self, mut arrived: mpsc::UnboundedReceiver<Arrival>) {
        let mut sweeps = interval(SWEEP);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                arrival = arrived.recv() => match arrival {
                    Some(arrival) => self.start(arrival),
                    None => break,
                },
                Some(()) = self.reap() => {}
                _ = sweeps.tick() => self.sweep(self.load.crowded.swap(false, Relaxed)),
            }
        }
        // Closing a connection between two requests could lose the second. Busy clients are told in a reply first.
        self.watched.values().for_each(|watched| watched.activity.announce_close());
        let _ = timeout(LAST_CALL, self.reap_all()).await;
        self.watched.values().for_each(|watched| watched.activity.drain());
        while timeout(SWEEP, self.reap_all()).await.is_err() {
            self.sweep(true);
        }
    }

    fn start(&mut self, Arrival { stream, from, place }: Arrival) {
        let activity = Arc::<Activity>::default();
        let service = Service {
            handler: self.handler.clone(),
            peer: Peer { address: from, tls: self.shared.tls.is_some(), worker: self.worker },
            activity: activity.clone(),
            shared: self.shared.clone(),
        };
        let task = self.tasks.spawn(connection::serve(stream, service));
        self.watched.insert(task.id(), Watched { activity, patience: Patience::default(), task, _place: place });
    }

    fn sweep(&mut self, crowded: bool) {
        for Watched { activity, patience, task, .. } in self.watched.values_mut() {
            match patience.judge(activity.snapshot(), &self.shared.settings, crowded) {
                Verdict::Keep => {}
                Verdict::Drain => activity.drain(),
                Verdict::Close { cause } => {
                    self.shared.reject(cause);
                    task.abort();
                }
            }
        }
    }

    /// Forgets the next connection to end. `None` when there are none.
    async fn reap(&mut self) -> Option<()> {
        let id = self.tasks.join_next_with_id().await?.map_or_else(|error| error.id(), |(id, _)| id);
        self.watched.remove(&id);
        Some(())
    }

    async fn reap_all(&mut self) {
        while self.reap().await.is_some() {}
    }
}

impl Entrance {
    pub fn connections(&self) -> usize {
        self.load.connections.load(Relaxed)
    }

    pub fn admit(&self, stream: TcpStream, from: IpAddr, shared: &Arc<Shared>) {
        self.load.connections.fetch_add(1, Relaxed);
        shared.metrics.connections.inc();
        // This fails only when the worker has stopped, and then closing the connection is all that is left.
        let _ = self.arrivals.send(Arrival { stream, from, place: Place(self.load.clone(), shared.clone()) });
    }

    /// Has the next sweep close connections that do nothing.
    pub fn make_room(&self) {
        self.load.crowded.store(true, Relaxed);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
        self.1.metrics.connections.dec();
    }
}

const LAST_CALL: Duration = Duration::from_millis(250);
