//! An id as the filter knows it: one digest for all the spellings that an origin may take for the same item.
//!
//! Merging two different ids only costs an origin call, while parting two spellings hides a real item. So it merges freely.

use std::borrow::Cow;

use anyhow::ensure;
use uuid::Uuid;

use crate::guard::list::{self, Item};

/// The same on every node and in every release: digests are shared through Redis.
pub fn digest(id: &str) -> u64 {
    let hash = blake3::hash(canonical(id).as_bytes());
    hash.as_bytes().first_chunk().map_or(0, |start| u64::from_le_bytes(*start))
}

/// The digests of the ids in a list. A list without any is an error.
pub fn read(bytes: &[u8], field: &str) -> anyhow::Result<Vec<u64>> {
    let (mut digests, mut items, mut is_sentence) = (Vec::new(), 0, false);
    list::read(&list::unpack(bytes, LONGEST_LIST)?, field, |item| {
        let (Item::Value(id) | Item::Line(id)) = item;
        items += 1;
        push(&mut digests, id)?;
        // Nothing says which part of such a line is the id, so all count.
        if matches!(item, Item::Line(_)) && id.contains(is_separator) {
            is_sentence = id.contains(' ') && id.starts_with(char::is_alphabetic) && !id.contains(',');
            let cells = id.split(|c| c != ' ' && is_separator(c)).filter(|cell| cell.len() < id.len());
            for part in cells.chain(id.split(' ').filter(|word| word.len() < id.len())).map(list::bare) {
                if !part.is_empty() {
                    push(&mut digests, part)?;
                }
            }
        }
        Ok(())
    })?;
    ensure!(items > 0, "it holds no ids: expected one a line, a JSON array, or a column or field called `{field}`");
    ensure!(items > 1 || !is_sentence, "it holds one line of words, which looks like a message and not like ids");
    Ok(digests)
}

pub fn push(digests: &mut Vec<u64>, id: &str) -> anyhow::Result<()> {
    ensure!(digests.len() < MOST_IDS, "more than the limit of {MOST_IDS} ids");
    ensure!(!is_rounded(id), "a spreadsheet has rounded an id to {id}: export the column as text");
    digests.push(digest(id));
    Ok(())
}

fn canonical(id: &str) -> Cow<'_, str> {
    let id = id.trim();
    if let Some(number) = whole_number(id) {
        return number;
    }
    let lower = id.to_lowercase();
    // Through `whole_number` again, since the 32 digits of a UUID may all be decimal.
    let Ok(uuid) = Uuid::try_parse(&lower).map(|uuid| uuid.simple().to_string()) else { return lower.into() };
    whole_number(&uuid).map_or_else(|| uuid.clone(), Cow::into_owned).into()
}

/// The digits of `007`, `+7`, `7.0` or `1,234,567`, without leading zeros.
fn whole_number(id: &str) -> Option<Cow<'_, str>> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let id = id.strip_prefix('+').unwrap_or(id);
    if is_digits(id) {
        return Some(id.trim_start_matches('0').into());
    }
    if !id.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let whole = match id.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => id,
    };
    let mut groups = whole.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let is_number = groups.next().is_some_and(is_digits) && groups.all(|group| group.len() == 3 && is_digits(group));
    is_number.then(|| whole.chars().filter(char::is_ascii_digit).skip_while(|digit| *digit == '0').collect())
}

/// Like `1.23457E+11`.
fn is_rounded(id: &str) -> bool {
    id.contains('+')
        && id.split_once(['E', 'e']).is_some_and(|(digits, power)| {
            power.starts_with('+') && power.parse::<u8>().is_ok() && digits.replace(',', ".").parse::<f64>().is_ok()
        })
}

fn is_separator(c: char) -> bool {
    matches!(c, ' ' | '\t' | ',' | ';' | '|')
}

pub const MOST_IDS: usize = 20_000_000;
/// In bytes, both as fetched and as unpacked.
pub const LONGEST_LIST: usize = 512 << 20;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_id_is_lost_however_the_list_is_laid_out(
            ids in prop::collection::vec("[0-9]{1,19}|[a-hé][a-zA-Z0-9._-]{0,12}", 1..20),
            title in "(Our shops\n|# exported\n|\n)?",
            (heading, row) in prop::sample::select(vec![
                ("", "@"), ("ID\n", " @ "), ("id\n", "\"@\","), ("name;id\n", "\"a;b\";@"), ("", "9\t@"), ("key,n\n", "@,9"),
            ]),
            end in "\n|\r\n|\r|\n\n",
        ) {
            let rows: String = ids.iter().map(|id| row.replace('@', id) + "\n").collect();
            let digests = read(format!("{title}{heading}{rows}").replace('\n', &end).as_bytes(), "id").unwrap();
            prop_assert!(ids.iter().all(|id| digests.contains(&digest(id))));
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_reason(text in "(id|[{}\\[\\]\"',;:|#`=+.eE7é \t\r\n]){0,40}") {
            match read(text.as_bytes(), "id") {
                Ok(digests) => prop_assert!(!digests.is_empty()),
                Err(error) => prop_assert!(!error.to_string().is_empty()),
            }
        }
    }

    #[test]
    fn spellings_of_one_id_share_a_digest_and_other_ids_do_not() {
        let ids: [&[&str]; 8] = [
            &["7", "007", "+7", " 7 ", "7.0", "7,00"],
            &["0", "000"],
            &["70"],
            &["-7"],
            &["1234567", "1,234,567", "1.234.567", "1 234 567", "1,234,567.00"],
            &["Café-Noir", "CAFÉ-NOIR"],
            &[
                "67e55044-10b1-426f-9247-bb680e5fe0c8",
                "67E5504410B1426F9247BB680E5FE0C8",
                "{67E55044-10B1-426F-9247-BB680E5FE0C8}",
                "URN:UUID:67e55044-10b1-426f-9247-bb680e5fe0c8",
            ],
            &["00000000-0000-4000-8000-000000000001", "00000000000040008000000000000001"],
        ];
        for (index, spellings) in ids.iter().enumerate() {
            assert!(spellings.iter().all(|id| digest(id) == digest(spellings[0])), "{spellings:?}");
            assert!(ids[..index].iter().all(|other| digest(other[0]) != digest(spellings[0])), "{spellings:?}");
        }
    }

    #[test]
    fn no_id_is_lost_where_a_list_does_not_say_which_column_holds_them() {
        for saved in [
            "7,42",
            "7 42",
            "Tea;7\nBooks;42",
            "owner_id,shop_id\n1,7\n2,42",
            "1) \"7\"\n2) \"42\"",
            "7 # tea\n42",
            "7,en\n8,id\n42,de",
        ] {
            let digests = read(saved.as_bytes(), "id").unwrap();
            assert!(digests.contains(&digest("7")) && digests.contains(&digest("42")), "{saved:?}");
        }
    }

    #[test]
    fn a_list_without_usable_ids_is_an_error() {
        for (saved, cause) in [
            ("", "no ids"),
            ("id\r\n\r\n", "no ids"),
            ("[]", "no ids"),
            (r#"{"error": "denied", "data": "try later"}"#, "no ids"),
            ("Internal Server Error", "a message"),
            ("id,name\n7,Tea\n1.23457E+11,Books", "line 3: a spreadsheet has rounded"),
        ] {
            let error = format!("{:#}", read(saved.as_bytes(), "id").unwrap_err());
            assert!(error.contains(cause), "{saved:?}: {error}");
        }
    }

    #[test]
    fn a_list_past_the_limit_is_refused() {
        let mut digests = vec![0; MOST_IDS];
        assert!(push(&mut digests, "7").unwrap_err().to_string().contains("limit"));
    }
}
