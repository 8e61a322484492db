//! Lists as text: one item a line, or one column of a table.

use anyhow::{Context, ensure};

use super::{Each, Item, bare};

pub fn read(text: &str, field: &str, each: &mut Each<'_>) -> anyhow::Result<()> {
    let Some(heading) = Heading::find(text, field) else { return read_lines(text, 0, each) };
    let Some((separator, column)) = heading.column else { return read_lines(text, heading.line, each) };
    let rows = lines(text).nth(heading.line).and_then(|(start, _)| text.get(start..)).unwrap_or_default();
    let (mut rows, mut row) = (reader(rows, separator), csv::StringRecord::new());
    while rows.read_record(&mut row)? {
        let line = || heading.line as u64 + row.position().map_or(0, csv::Position::line);
        if !row.get(0).is_some_and(is_comment) {
            each(Item::Value(bare(row.get(column).unwrap_or_default()))).with_context(|| format!("line {}", line()))?;
        }
    }
    Ok(())
}

/// The text from its first line that is neither blank nor a comment.
pub fn after_comments(text: &str) -> &str {
    let first = lines(text).find(|(_, line)| !line.trim().is_empty() && !is_comment(line));
    first.and_then(|(start, _)| text.get(start..)).unwrap_or_default().trim_start()
}

fn read_lines(text: &str, skip: usize, each: &mut Each<'_>) -> anyhow::Result<()> {
    for (index, (_, line)) in lines(text).enumerate().skip(skip).filter(|(_, (_, line))| !is_comment(line)) {
        let is_json = line.starts_with('[') || line.starts_with("{\"") || line == "{";
        ensure!(!is_json, "line {}: JSON must begin the file; remove the text above it", index + 1);
        let line = bare(line.trim_matches(|c: char| c.is_whitespace() || c == ',' || c == ';'));
        each(Item::Line(line)).with_context(|| format!("line {}", index + 1))?;
    }
    Ok(())
}

/// The line that names the columns.
struct Heading {
    /// Counted from 1.
    line: usize,
    /// The separator, and the place of the wanted column. `None` where it is the only one.
    column: Option<(u8, usize)>,
}

impl Heading {
    fn find(text: &str, field: &str) -> Option<Self> {
        for (index, (_, line)) in lines(text).enumerate().take(TITLE_LINES) {
            if is_comment(line) {
                continue;
            }
            if bare(line).eq_ignore_ascii_case(field) {
                return Some(Self { line: index + 1, column: None });
            }
            if let Some(column) = SEPARATORS.iter().find_map(|&by| Some((by, column_of(field, line, by)?))) {
                return Some(Self { line: index + 1, column: Some(column) });
            }
            // Only titles come before a heading. After a lone word or a number, `id` is a value like the others.
            let is_word = !line.is_empty() && !line.contains([' ', '\t', ',', ';', '|']);
            if is_word || bare(line).starts_with(|first: char| first.is_ascii_digit()) {
                break;
            }
        }
        None
    }
}

/// The column called `field`, or else the first column if it is called like `Shop ID` or `shop_id`.
fn column_of(field: &str, line: &str, separator: u8) -> Option<usize> {
    let line = Some(line).filter(|line| line.as_bytes().contains(&separator))?;
    let cells = reader(line, separator).into_records().next()?.ok().filter(|cells| cells.len() > 1)?;
    let is_field = |name: &str| name.eq_ignore_ascii_case(field);
    let ends_in_field =
        |name: &str| !name.contains([',', ';', '\t', '|']) && name.rsplit([' ', '_']).next().is_some_and(is_field);
    cells.iter().map(bare).position(is_field).or_else(|| {
        // With two such columns, a guess could turn every real id away.
        let mut alike = cells.iter().map(bare).enumerate().filter(|(_, name)| ends_in_field(name));
        matches!((alike.next(), alike.next()), (Some((0, _)), None)).then_some(0)
    })
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// Each line and where it starts. Lines end in LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next = 0;
    text.split_inclusive('\n').flat_map(move |ended| {
        let mut start = next;
        next += ended.len();
        ended.trim_end_matches(['\r', '\n']).split('\r').map(move |line| {
            start += line.len() + 1;
            (start - line.len() - 1, line)
        })
    })
}

/// `#1001` may be an order's id, so a comment needs its space, unless it is a URL that was struck out.
fn is_comment(line: &str) -> bool {
    let line = line.trim();
    line == "#" || ["# ", "##", "#/", "#http", "// ", "/* ", "```"].iter().any(|mark| line.starts_with(mark))
}

const SEPARATORS: [u8; 4] = *b"\t;,|";
const TITLE_LINES: usize = 30;
