//! The ledger against a list of every purge ever made.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn url(text: &str) -> Url<'_> {
    Url::parse(text).unwrap()
}

fn plain<'a>(url: &'a Url) -> Subject<'a> {
    Subject { url, tags: "", negative: false }
}

/// By both ways of asking, which must agree.
fn standing(ledger: &Ledger, stamp: u64, url: &Url) -> Standing {
    let standing = ledger.check(stamp, &plain(url));
    assert_eq!(ledger.check_quickly(stamp, &plain(url), Prints::of(url)), standing);
    standing
}

#[test]
fn spelling_and_port_do_not_hide_an_entry_from_its_purge() {
    let ledger = Ledger::new(10);
    ledger.apply(&[Record::path(&url("http://a.test:1/café/"))], None);
    assert_eq!(standing(&ledger, 0, &url("http://a.test:2/caf%c3%a9?x")), Standing::Purged);
    assert_eq!(standing(&ledger, 0, &url("http://b.test/caf%c3%a9")), Standing::Clear);
}

#[test]
fn an_entry_from_outside_the_run_is_a_miss_and_one_in_memory_is_doubted() {
    let (ledger, page) = (Ledger::new(10), url("/x"));
    ledger.begin_run(Position { epoch: 1, number: 0 });
    ledger.apply(&[Record::url(&page)], Some(9));
    let before = ledger.stamp().local;
    ledger.begin_run(Position { epoch: 2, number: 5 });
    let shared = |epoch, number| ledger.check_shared(Position { epoch, number }, &plain(&page));
    assert_eq!([shared(1, 9), shared(2, 4), shared(2, 5)], [Standing::Purged, Standing::Purged, Standing::Clear]);
    assert_eq!(standing(&ledger, before, &page), Standing::Doubted);
}

#[test]
fn the_sieve_clears_most_bystanders_and_its_collisions_purge_none() {
    let ledger = Ledger::new(1000);
    let page = |number| Url { host: "a.test".into(), target: format!("/orders/{number}").into() };
    for written in (0..100).map(page) {
        ledger.apply(&[Record::path(&written), Record::missing_below(&written)], None);
        assert_eq!(standing(&ledger, 0, &written), Standing::Purged);
    }
    let mut cleared = 0;
    for other in (100..2100).map(page) {
        assert_eq!(standing(&ledger, 0, &other), Standing::Clear);
        cleared += usize::from(ledger.sieve.clears(0, &plain(&other), Prints::of(&other)));
    }
    assert!((1860..2000).contains(&cleared), "{cleared} of 2,000");
}

#[test]
fn records_keep_their_form_and_unreadable_ones_purge_all() {
    let records = [Record::prefix(&url("http://a.test/shops")).softly(true), Record::tag("a"), Record::created(7, 9)];
    let bytes = Record::encode(&records);
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        hex,
        concat!(
            "0104010006e3ea31beba94d10fe475dd63413f12490500000017762fddd969a453925d65717ac3eea706000007000000",
            "00000000000000000000000009"
        )
    );
    assert_eq!(Record::decode(&bytes), records);
    assert_eq!(Record::decode(&bytes[..30]), [Record::all()]);
    assert_eq!(Record::decode(&[2]), [Record::all()]);
}

const URLS: &str = "(http://[ab])?(/[xy]){1,3}(\\?[12])?";

fn naive_match(kind: Kind, text: &str, entry: &Subject) -> bool {
    let purged = url(text);
    let here = purged.host.is_empty() || purged.host == entry.url.host;
    match kind {
        Kind::All => true,
        Kind::Url => here && purged.target == entry.url.target,
        Kind::Path => here && purged.path() == entry.url.path(),
        Kind::Missing => here && entry.negative && entry.url.path().rsplit_once('/').unwrap().0 == purged.path(),
        Kind::Prefix => here && entry.url.target.starts_with(&*purged.target),
        Kind::Tag => entry.tags.lines().any(|tag| tag == text),
        Kind::Created => false,
    }
}

fn record(kind: Kind, text: &str) -> Record {
    match kind {
        Kind::All => Record::all(),
        Kind::Url => Record::url(&url(text)),
        Kind::Path => Record::path(&url(text)),
        Kind::Missing => Record::missing_below(&url(text)),
        Kind::Prefix => Record::prefix(&url(text)),
        Kind::Tag => Record::tag(text),
        Kind::Created => Record::created(0, 0),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn the_ledger_agrees_with_a_naive_model(
        purges in prop::collection::vec((prop::sample::select(&record::KINDS[..]), URLS, any::<bool>()), 0..20),
        entry in ("http://[ab](/[xy]){1,3}(\\?[12])?", prop::option::of(URLS), any::<bool>()),
    ) {
        let (roomy, cramped) = (Ledger::new(100), Ledger::new(3));
        for ledger in [&roomy, &cramped] {
            ledger.begin_run(Position { epoch: 1, number: 0 });
            for (number, (kind, text, soft)) in (1..).zip(&purges) {
                ledger.apply(&[record(*kind, text).softly(*soft)], Some(number));
            }
        }
        let tags = entry.1.map(|tag| format!("other\n{tag}")).unwrap_or_default();
        let subject = Subject { url: &url(&entry.0), tags: &tags, negative: entry.2 };
        let prints = Prints::of(subject.url);
        for seen in 0..=purges.len() {
            let later = purges[seen..].iter().filter(|(kind, text, _)| naive_match(*kind, text, &subject));
            let standings = later.map(|(_, _, soft)| if *soft { Standing::SoftPurged } else { Standing::Purged });
            let expected = standings.max().unwrap_or(Standing::Clear);
            let position = Position { epoch: 1, number: seen as u64 };
            prop_assert_eq!(roomy.check(seen as u64 + 1, &subject), expected);
            prop_assert_eq!(roomy.check_quickly(seen as u64 + 1, &subject, prints), expected);
            prop_assert!(cramped.check_quickly(seen as u64 + 1, &subject, prints) >= expected);
            prop_assert_eq!(roomy.check_shared(position, &subject), expected);
            prop_assert!(cramped.check(seen as u64 + 1, &subject) >= expected);
            prop_assert!(cramped.check_shared(position, &subject) >= expected);
        }
    }
}
