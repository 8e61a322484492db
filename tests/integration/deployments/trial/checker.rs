//! Holds a history to the promises in `docs/invalidation.md`, allowing only the limits stated there.

use std::collections::HashMap;

use super::history::*;
use super::shop::{Item, Page, Shelf};

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    /// Reads that came from a cache after a finished write to their item: those that could have gone wrong.
    pub tested: usize,
    /// Old reads that a stated limit allows.
    pub excused: usize,
}

pub fn check(history: &History) -> Verdict {
    let mut verdict = Verdict::default();
    let mut finished: HashMap<Item, Vec<(u64, &Write)>> = HashMap::new();
    for write in &history.writes {
        let is_strict = write.item.shelf == Shelf::Strict;
        match write.done {
            Done::Pending(_) if is_strict => {}
            Done::Version(version) | Done::Pending(version) => {
                finished.entry(write.item).or_default().push((version, write))
            }
            Done::Failed(_) | Done::Hung => {}
        }
        if !write_may_end_so(history, write) {
            verdict.violations.push(format!("unfinished write: {write:?}"));
        }
    }
    finished.values_mut().for_each(|writes| writes.sort_by_key(|(version, _)| *version));

    for read in &history.reads {
        let (page, source, age_header) = match &read.seen {
            Seen::Page { page, source, age_header } => (*page, *source, *age_header),
            Seen::Failed(_) if read_may_fail(history, read) => continue,
            Seen::Failed(what) | Seen::Wrong(what) => {
                verdict.violations.push(format!("{what} in place of the page: {read:?}"));
                continue;
            }
            Seen::Hung => {
                verdict.violations.push(format!("no reply: {read:?}"));
                continue;
            }
        };
        if let Some(fault) = wrong_age(history, read, page, source, age_header) {
            verdict.violations.push(format!("{fault}: {read:?}"));
        }
        let writes = finished.get(&read.item).map_or(&[][..], Vec::as_slice);
        let (seen, newer) = writes.split_at(writes.partition_point(|(version, _)| *version <= page.version));
        verdict.tested += usize::from(source != Source::Origin && !seen.is_empty());
        let earlier = |(_, write): &&(u64, &Write)| write.during.end < read.during.start;
        let missed: Vec<_> = newer.iter().take(MAX_WRITES_MISSED).filter(earlier).collect();
        match missed.iter().find(|(_, write)| !may_miss(history, read, source, write)) {
            Some((_, write)) => verdict.violations.push(format!("old read: {read:?} after {write:?}")),
            None => verdict.excused += usize::from(!missed.is_empty()),
        }
    }
    verdict
}

/// Whether a read may return what a write had replaced before the read began.
fn may_miss(history: &History, read: &Read, source: Source, write: &Write) -> bool {
    during(history, write.during).any(|Outage { harm, during, .. }| {
        if read.item.shelf == Shelf::Strict {
            return harm.two_masters;
        }
        let was_apart = harm.cut_off.contains(&read.by.node) || harm.cut_off.contains(&write.by.node);
        let not_caught_up = was_apart && read.during.start <= during.end;
        // A node that learns of a gap in the log serves what it holds only as stale.
        let died_with_redis = harm.loses_log && source == Source::Stale;
        let died_with_writer = harm.loses_outbox && harm.killed == Some(write.by.node);
        read.by != write.by && (not_caught_up || died_with_redis || died_with_writer)
    })
}

fn read_may_fail(history: &History, read: &Read) -> bool {
    let has_usable_copy = read.item.shelf == Shelf::Steady;
    during(history, read.during)
        .any(|outage| outage.harm.killed == Some(read.by.node) || (outage.harm.origin_fails && !has_usable_copy))
}

fn write_may_end_so(history: &History, write: &Write) -> bool {
    let mut harms = during(history, write.during).map(|outage| &outage.harm);
    match &write.done {
        Done::Version(_) => true,
        Done::Pending(_) => harms.any(|harm| !harm.cut_off.is_empty()),
        Done::Failed(status) => harms.any(|harm| {
            let is_refused = write.item.shelf == Shelf::Strict && ["503", "504"].contains(&status.as_str());
            harm.killed == Some(write.by.node) || harm.origin_fails || (is_refused && !harm.cut_off.is_empty())
        }),
        Done::Hung => false,
    }
}

fn wrong_age(history: &History, read: &Read, page: Page, source: Source, header: Option<u64>) -> Option<&'static str> {
    let (fresh, stale) = read.item.lifetime();
    let (fresh, stale) = (fresh.as_micros() as u64, stale.as_micros() as u64);
    let (least, most) = (read.during.start.saturating_sub(page.made), read.during.end - page.made);
    // A reply that waits in the socket of a paused node grows older without anyone's knowing.
    let pauses = during(history, Span { start: page.made, end: page.made + SLACK }).filter(|o| o.harm.paused.is_some());
    let slack = SLACK + pauses.map(|outage| outage.during.end - outage.during.start).sum::<u64>();
    match source {
        Source::Stale if read.item.shelf == Shelf::Strict => Some("stale on a strict route"),
        Source::Fresh | Source::Stale if read.item.shelf == Shelf::Private => Some("cached despite credentials"),
        Source::Stale if least > fresh + stale + slack => Some("past its stale window"),
        Source::Fresh | Source::Origin if least > fresh + slack => Some("past its lifetime"),
        Source::Fresh | Source::Stale if header.is_none() => Some("no Age"),
        _ => {
            header.map(|age| age * SECOND).filter(|age| age + slack < least || *age > most + SLACK).map(|_| "wrong Age")
        }
    }
}

fn during(history: &History, span: Span) -> impl Iterator<Item = &Outage> {
    history.outages.iter().filter(move |outage| outage.during.overlaps(span))
}

const SECOND: u64 = 1_000_000;
/// `Age` and `Date` are whole seconds, and a reply takes time to reach a node.
const SLACK: u64 = 3 * SECOND;
/// More than any item gets within its lifetime. It keeps the check linear.
const MAX_WRITES_MISSED: usize = 500;

#[cfg(test)]
mod tests {
    use super::*;

    /// Node 0 finishes version 1 at time 20; then `reader` gets version 0 from its cache.
    fn old_read(shelf: Shelf, reader: usize, at: u64, source: Source, harm: Harm) -> History {
        let (item, by) = (Item { shelf, id: 0 }, |node| Process { node, run: 0 });
        let seen = Seen::Page { page: Page { version: 0, made: 0 }, source, age_header: Some(0) };
        History {
            writes: vec![Write { item, by: by(0), during: Span { start: 10, end: 20 }, done: Done::Version(1) }],
            reads: vec![Read { item, by: by(reader), during: Span { start: at, end: at + 1 }, seen }],
            outages: vec![Outage { name: "test".into(), during: Span { start: 5, end: 50 }, harm }],
        }
    }

    fn passes(history: History) -> bool {
        check(&history).violations.is_empty()
    }

    fn cut(node: usize) -> Harm {
        Harm { cut_off: vec![node], ..Harm::default() }
    }

    #[test]
    fn an_old_read_is_caught_once_the_write_has_finished() {
        assert!(passes(old_read(Shelf::Eventual, 1, 15, Source::Fresh, Harm::default())));
        assert!(!passes(old_read(Shelf::Eventual, 1, 21, Source::Fresh, Harm::default())));
    }

    #[test]
    fn being_cut_off_excuses_only_that_node_and_only_until_it_has_caught_up() {
        assert!(passes(old_read(Shelf::Eventual, 1, 30, Source::Fresh, cut(1))));
        assert!(passes(old_read(Shelf::Eventual, 1, 30, Source::Fresh, cut(0))));
        assert!(!passes(old_read(Shelf::Eventual, 1, 30, Source::Fresh, cut(2))));
        assert!(!passes(old_read(Shelf::Eventual, 1, 60, Source::Stale, cut(1))));
        assert!(!passes(old_read(Shelf::Eventual, 0, 30, Source::Fresh, cut(0))), "the writer itself");
    }

    #[test]
    fn a_lost_log_excuses_only_a_copy_that_is_marked_stale() {
        let lost = || Harm { loses_log: true, ..cut(1) };
        assert!(passes(old_read(Shelf::Eventual, 1, 60, Source::Stale, lost())));
        assert!(!passes(old_read(Shelf::Eventual, 1, 60, Source::Fresh, lost())));
    }

    #[test]
    fn only_two_masters_excuse_a_strict_route() {
        assert!(!passes(old_read(Shelf::Strict, 1, 30, Source::Fresh, Harm { loses_log: true, ..cut(1) })));
        assert!(passes(old_read(Shelf::Strict, 1, 30, Source::Fresh, Harm { two_masters: true, ..cut(1) })));
    }

    #[test]
    fn no_fault_excuses_a_wrong_body_a_hang_or_a_copy_past_its_windows() {
        let all = || Harm { killed: Some(1), origin_fails: true, loses_log: true, loses_outbox: true, ..cut(1) };
        for seen in [Seen::Wrong("another page".into()), Seen::Hung] {
            let mut history = old_read(Shelf::Eventual, 1, 30, Source::Fresh, all());
            history.reads[0].seen = seen;
            assert!(!passes(history));
        }
        let verdict = check(&old_read(Shelf::Eventual, 1, 60 * SECOND, Source::Stale, all()));
        assert!(verdict.violations[0].starts_with("past its stale window"), "{verdict:?}");
    }

    #[test]
    fn a_failing_origin_excuses_no_failure_where_a_usable_copy_exists() {
        for (shelf, may_fail) in [(Shelf::Eventual, true), (Shelf::Steady, false)] {
            let mut history = old_read(shelf, 1, 30, Source::Fresh, Harm { origin_fails: true, ..Harm::default() });
            history.reads[0].seen = Seen::Failed("502".into());
            assert_eq!(passes(history), may_fail);
        }
    }
}
