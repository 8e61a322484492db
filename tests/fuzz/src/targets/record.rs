//! A batch from the purge log: it is read whole or purges everything, and a ledger can apply it.

use seawall::key::Url;
use seawall::ledger::{Ledger, Record, Standing, Subject};

pub fn check(input: &[u8]) {
    let records = Record::decode(input);
    let encoded = Record::encode(&records);
    assert_eq!(Record::decode(&encoded), records);
    assert!(encoded.len() == input.len() || records == [Record::all()]);

    let (ledger, url) = (Ledger::new(4), Url::parse("http://shop.test/shops/1?a").unwrap());
    let subject = Subject { url: &url, tags: "a\nb", negative: true };
    ledger.apply(&records, None);
    assert_eq!(ledger.check(ledger.head(), &subject), Standing::Clear);
    if records.contains(&Record::all()) || records.contains(&Record::tag("a")) {
        assert_eq!(ledger.check(0, &subject), Standing::Purged);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let url = Url::parse("/shops").unwrap();
    let by_url = [Record::url, Record::path, Record::prefix, Record::missing_below].map(|record| record(&url));
    vec![
        Record::encode(&by_url),
        Record::encode(&[Record::tag("a"), Record::all().softly(true), Record::created(1, 2)]),
    ]
}
