//! Reads lists of ids or URLs as people and programs save them: lines, CSV or JSON, gzipped or not.

mod json;
mod table;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};

/// One item of a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    /// From the column or field that was asked for, or from a JSON array.
    Value(&'a str),
    /// A line of a list that has no such column. It may be a title, or hold several values.
    Line(&'a str),
}

/// Calls `each` for every item. `field` names the column or JSON field that holds them, where there are several.
pub fn read(bytes: &[u8], field: &str, mut each: impl FnMut(Item<'_>) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut checked = |item: Item<'_>| {
        let (Item::Value(text) | Item::Line(text)) = item;
        let garbled = |c: char| c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
        ensure!(!text.contains(garbled), "this is not UTF-8 text: save the list as UTF-8");
        if text.is_empty() { Ok(()) } else { each(item) }
    };
    let start = table::after_comments(&text).trim_end().trim_end_matches(['`', DOS_END_OF_FILE]);
    match start.as_bytes().first() {
        Some(b'<') => bail!("this is HTML or XML, not a list"),
        Some(b'[') => json::read(start, field, &mut checked),
        // A list of GUIDs starts with a brace too.
        Some(b'{') if start[1..].trim_start().starts_with(['"', '}']) => json::read(start, field, &mut checked),
        _ => table::read(text.trim_end_matches(DOS_END_OF_FILE), field, &mut checked),
    }
}

/// Reads a file of at most `limit` bytes.
pub fn read_file(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let file = File::open(path)?;
    ensure_within(file.metadata()?.len().try_into()?, limit)?;
    read_at_most(file, limit)
}

/// Unpacks gzip to at most `limit` bytes. Anything else is returned as it is.
pub fn unpack(bytes: &[u8], limit: usize) -> anyhow::Result<Cow<'_, [u8]>> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes.into());
    }
    read_at_most(flate2::read::MultiGzDecoder::new(bytes), limit).map(Cow::from).context("unpacking gzip")
}

pub fn ensure_within(size: usize, limit: usize) -> anyhow::Result<()> {
    ensure!(size <= limit, "larger than the limit of {}", bytesize::ByteSize(limit as u64));
    Ok(())
}

/// A cell without the spaces and quotes around it, or the `="007"` and `'007` that keep a spreadsheet's zeros.
pub fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    let cell = cell.strip_prefix("=\"").unwrap_or(cell);
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '“' | '”' | '\u{feff}' | '\u{200b}'))
}

pub fn read_at_most(source: impl Read, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure_within(bytes.len(), limit)?;
    Ok(bytes)
}

type Each<'a> = dyn FnMut(Item<'_>) -> anyhow::Result<()> + 'a;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const DOS_END_OF_FILE: char = '\u{1a}';

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn items(bytes: impl AsRef<[u8]>) -> anyhow::Result<Vec<String>> {
        let mut items = Vec::new();
        read(bytes.as_ref(), "id", |(Item::Value(text) | Item::Line(text))| {
            items.push(text.to_owned());
            Ok(())
        })?;
        Ok(items)
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        for saved in [
            "7\n42",
            "\u{feff}7\r\n\r\n 42 \r\n\u{1a}",
            "7\r42\r",
            "# exported today\n\"7\"\n'42'\n",
            "ID\n7\n42\n",
            "Our shops, as of May\n\nid\n7\n42\n",
            "name,id\n\"Tea, cake\nand more\",7\nBooks,=\"42\"\n,\n",
            "sep=;\nOur shops;;\nOwner ID;\"Id\";price\n1;7;1,50\n2;42;2,50\n",
            "Shop ID\tname\n7\tTea\n42\tBooks\n",
            " id | name \n  7 | Tea\n 42 | Books\n",
            "[7, \"42\", null]",
            "[7.0, 4.2e1]",
            "// exported today\n```json\n[7, 42]\n```\n",
            "```\nid,name\n7,Tea\n42,Books\n```",
            r#"[{"id": 7, "owner": {"id": 1}}, {"ID": "42", "data": "x"}]"#,
            r#"{"code": 200, "errors": ["none"], "data": {"ids": [7, 42]}}"#,
            "{\"id\": 7}\n{\"id\": 42}\n",
        ] {
            assert_eq!(items(saved).unwrap(), ["7", "42"], "{saved:?}");
        }
        let utf16: Vec<u8> = "\u{feff}7\r\n42\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(items(utf16).unwrap(), ["7", "42"]);
    }

    #[test]
    fn an_item_that_looks_like_a_heading_costs_no_other_item() {
        assert_eq!(items("de\nen\nid\nit").unwrap(), ["de", "en", "id", "it"]);
        assert_eq!(items("user-id\nuser-name").unwrap(), ["user-id", "user-name"]);
    }

    #[test]
    fn what_is_not_a_list_is_refused_with_its_cause() {
        for (saved, cause) in [
            (&b"<!doctype html><h1>Sign in</h1>"[..], "HTML"),
            (b"[1, 2,", "line 1"),
            (b"Our shops\n[1, 2]", "line 2: JSON"),
            (b"tea\r\ncaf\xe9\r\n", "line 2: this is not UTF-8"),
            (b"7\x00\n\x00", "UTF-8"),
            (b"[123456789012345678901234567890]", "in quotes"),
        ] {
            let error = format!("{:#}", items(saved).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn gzip_is_unpacked_up_to_the_limit_and_no_further() {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&[b'7'; 4096]).unwrap();
        let packed = packer.finish().unwrap();
        assert_eq!(unpack(&packed, 4096).unwrap().len(), 4096);
        assert!(format!("{:#}", unpack(&packed, 4095).unwrap_err()).contains("larger than the limit"));
        assert!(unpack(&packed[..packed.len() - 6], 4096).is_err());
    }
}
