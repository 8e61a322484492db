//! Decides, from one look a second, when a connection has had enough time.

use std::time::Duration;

use super::activity::Snapshot;
use super::limits::MIN_PROGRESS_BYTES;
use crate::config::ServerSettings;

#[derive(Default)]
pub struct Patience {
    requests: u64,
    written: u64,
    idle: Duration,
    in_head: Duration,
    stalled: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Drain,
    Close { cause: &'static str },
}

impl Patience {
    /// `crowded`: new connections are turned away, or the node is stopping, so those that do nothing should go.
    pub fn judge(&mut self, now: Snapshot, settings: &ServerSettings, crowded: bool) -> Verdict {
        let working = now.busy || now.requests != self.requests;
        self.requests = now.requests;
        // A draining connection with no work left only waits for the client to take the rest.
        let owed = now.blocked || (now.draining && !working);
        let stalled = owed && now.written.wrapping_sub(self.written) < MIN_PROGRESS_BYTES;
        if !stalled {
            self.written = now.written;
        }
        let at_most = if crowded { CROWDED_TIMEOUT } else { Duration::MAX };
        let to_close = if crowded && !now.blocked { CROWDED_CLOSE } else { Duration::MAX };
        let stalled = outlasts(&mut self.stalled, stalled, settings.stall_timeout.min(to_close));
        let slow_head = outlasts(&mut self.in_head, now.in_head && !working, settings.head_timeout.min(at_most));
        let idle = outlasts(&mut self.idle, !working, settings.idle_timeout.min(at_most));
        if stalled {
            Verdict::Close { cause: "slow-reader" }
        } else if slow_head {
            Verdict::Close { cause: "slow-head" }
        } else if idle && !now.draining && !now.in_head {
            Verdict::Drain
        } else {
            Verdict::Keep
        }
    }
}

/// The first look may come right after the state began, so it does not count.
fn outlasts(lasted: &mut Duration, holds: bool, limit: Duration) -> bool {
    *lasted = if holds { *lasted + SWEEP } else { Duration::ZERO };
    holds && *lasted - SWEEP >= limit
}

pub const SWEEP: Duration = Duration::from_secs(1);
const CROWDED_TIMEOUT: Duration = Duration::from_secs(2);
/// Some idle HTTP/2 clients do not read their socket, and so never answer a GOAWAY.
const CROWDED_CLOSE: Duration = Duration::from_secs(5);

#[cfg(test)]
mod tests {
    use super::*;

    /// The first verdict other than `Keep` in ten minutes under default settings, and its second.
    fn fate(crowded: bool, at: impl Fn(u64) -> Snapshot) -> Option<(u64, Verdict)> {
        let (mut patience, settings) = (Patience::default(), ServerSettings::default());
        let mut verdicts = (0..600).map(|second| (second, patience.judge(at(second), &settings, crowded)));
        verdicts.find(|(_, verdict)| *verdict != Verdict::Keep)
    }

    #[test]
    fn an_idle_connection_gets_its_full_time_unless_room_is_short() {
        assert_eq!(fate(false, |_| Snapshot::default()), Some((75, Verdict::Drain)));
        assert_eq!(fate(true, |_| Snapshot::default()), Some((2, Verdict::Drain)));
    }

    #[test]
    fn a_client_that_ignores_the_request_to_close_is_closed() {
        let deaf = |_| Snapshot { draining: true, ..Snapshot::default() };
        assert_eq!([false, true].map(|crowded| fate(crowded, deaf).unwrap().0), [60, 5]);
    }

    #[test]
    fn a_head_that_trickles_in_is_cut_off() {
        let trickling = |_| Snapshot { in_head: true, ..Snapshot::default() };
        assert_eq!(fate(false, trickling), Some((30, Verdict::Close { cause: "slow-head" })));
    }

    #[test]
    fn work_keeps_a_connection_however_silent() {
        assert_eq!(fate(true, |_| Snapshot { busy: true, in_head: true, ..Snapshot::default() }), None);
        assert_eq!(fate(false, |second| Snapshot { requests: second / 70, ..Snapshot::default() }), None);
    }

    #[test]
    fn a_reader_is_kept_only_while_it_makes_progress() {
        let reading =
            |rate| move |second| Snapshot { busy: true, blocked: true, written: second * rate, ..<_>::default() };
        assert_eq!(fate(false, reading(100)), None);
        assert_eq!(fate(false, reading(1)), Some((60, Verdict::Close { cause: "slow-reader" })));
    }
}
