//! Settings as a tree in which every value remembers where it was given.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use super::{ConfigError, Place};

#[derive(Clone)]
pub(super) struct Node {
    pub value: Value,
    pub place: Place,
}

#[derive(Clone)]
pub(super) enum Value {
    Text(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    List(Vec<Node>),
    Table(Table),
}

pub(super) type Table = BTreeMap<String, Node>;

impl Node {
    pub fn parse(text: &str, file: &Path) -> Result<Self, ConfigError> {
        let lines = Lines { file: file.into(), ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        let table = DeTable::parse(text).map_err(|error| lines.syntax_error(text, &error))?;
        lines.node(DeValue::Table(table.into_inner()), Place::File(lines.file.clone()))
    }

    pub fn table(table: Table, place: &Place) -> Self {
        Self { value: Value::Table(table), place: place.clone() }
    }

    /// The value under a table's key, or at a list's index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(table) => table.get(key),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// Sets a dotted key, making tables on the way. A parent that is no table is left for reading to refuse.
    pub fn set(&mut self, key: &str, node: Self) {
        let Value::Table(table) = &mut self.value else { return };
        match key.split_once('.') {
            Some((parent, rest)) => {
                table.entry(parent.into()).or_insert_with(|| Self::table(Table::new(), &node.place)).set(rest, node);
            }
            None => drop(table.insert(key.into(), node)),
        }
    }

    /// Replaces each `${NAME}` in the file's strings.
    pub fn substitute(&mut self, variables: &BTreeMap<String, String>) -> Result<(), ConfigError> {
        match &mut self.value {
            Value::Text(text) if !matches!(self.place, Place::Override(_)) => {
                *text = expand(text, variables).map_err(|error| error.at(&self.place))?;
                Ok(())
            }
            Value::List(items) => items.iter_mut().try_for_each(|item| item.substitute(variables)),
            Value::Table(table) => {
                table.iter_mut().try_for_each(|(key, node)| node.substitute(variables).map_err(|e| e.under(key)))
            }
            _ => Ok(()),
        }
    }
}

/// Turns the parser's byte offsets into line numbers.
struct Lines {
    file: Arc<Path>,
    ends: Vec<usize>,
}

impl Lines {
    fn index(&self, offset: usize) -> usize {
        self.ends.partition_point(|&end| end < offset)
    }

    fn place(&self, offset: usize) -> Place {
        Place::Line(self.file.clone(), self.index(offset) + 1)
    }

    fn node(&self, value: DeValue<'_>, place: Place) -> Result<Node, ConfigError> {
        let unfit = || ConfigError::new("the number is too large").at(&place);
        let value = match value {
            DeValue::String(text) => Value::Text(text.into_owned()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::Integer(n) => Value::Integer(i64::from_str_radix(n.as_str(), n.radix()).map_err(|_| unfit())?),
            DeValue::Float(n) => Value::Float(n.as_str().parse().map_err(|_| unfit())?),
            DeValue::Boolean(flag) => Value::Boolean(flag),
            DeValue::Array(items) => {
                let items = items.into_iter().map(|item| (self.place(item.span().start), item.into_inner()));
                Value::List(items.map(|(place, item)| self.node(item, place)).collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| {
                    let node = self.node(value.into_inner(), self.place(key.span().start));
                    Ok((key.get_ref().to_string(), node.map_err(|error| error.under(key.get_ref()))?))
                });
                Value::Table(entries.collect::<Result<_, ConfigError>>()?)
            }
        };
        Ok(Node { value, place })
    }

    /// Names the line's key but does not quote the line, which may hold a secret.
    fn syntax_error(&self, text: &str, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(self.index(offset)).unwrap_or_default();
        let key = line.split_once('=').map(|(key, _)| key.trim());
        let key = key.filter(|key| key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)));
        let fix = if line.contains(['“', '”', '‘', '’']) {
            "use straight quotes, not curly ones"
        } else if line.contains('\u{a0}') {
            "replace the line's no-break spaces with plain ones"
        } else if line.contains('\r') {
            "save the file with LF or CRLF line ends"
        } else if line.contains('\\') {
            "put text with backslashes in 'single quotes'"
        } else if error.message().contains("duplicate") {
            "give each key and each [section] once"
        } else {
            "a line is a [section], a # comment or key = value, with text and durations in \"quotes\""
        };
        let error = ConfigError::new(format_args!("not valid TOML ({}); {fix}", error.message()));
        error.at(&self.place(offset)).under(key.unwrap_or_default())
    }
}

/// `${NAME}`, `${NAME:-default}`, and `$${` for a literal `${`. What a variable holds is not expanded again.
fn expand(mut text: &str, variables: &BTreeMap<String, String>) -> Result<String, ConfigError> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let unclosed = || ConfigError::new("`${` is not closed; write ${NAME}, or $${ for the characters themselves");
        let (reference, rest) = after.split_once('}').ok_or_else(unclosed)?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, or)| (name, Some(or)));
        let value = variables.get(name).map(String::as_str).filter(|value| !value.is_empty());
        expanded += value.or(default).ok_or_else(|| {
            ConfigError::new(format_args!(
                "the environment variable {name} is empty or not set; set it, or write ${{{name}:-default}}"
            ))
        })?;
        text = rest;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn a_variable_arrives_as_it_is(value in "[a${}:\"\\\\é-]{1,12}") {
            let variables = BTreeMap::from([("A".to_owned(), value.clone())]);
            prop_assert_eq!(expand("<${A}|${B:-b}|$${A}>", &variables), Ok(format!("<{value}|b|${{A}}>")));
        }

        #[test]
        fn a_syntax_error_names_a_line_of_the_file(text in "[a=\\[\\]\"\n.1é{} ]{0,40}") {
            if let Err(error) = Node::parse(&text, Path::new("f")) {
                let lines = 1..=text.split('\n').count();
                prop_assert!(matches!(error.place, Some(Place::Line(_, line)) if lines.contains(&line)), "{error}");
            }
        }
    }
}
