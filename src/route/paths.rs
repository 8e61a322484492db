//! Finds the most specific of some path patterns.

use foldhash::HashSet;
use matchit::{InsertError, Match, Router};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub struct Paths<T> {
    /// matchit refuses `/shops/{*rest}` beside `/shops/{id}`, so patterns that overlap go in different routers.
    layers: Vec<Router<Ranked<T>>>,
    shapes: HashSet<String>,
}

#[derive(Clone)]
struct Ranked<T> {
    /// For each segment from the left: literal text outranks a parameter, which outranks a catch-all.
    rank: Vec<u8>,
    value: T,
}

impl<T> Default for Paths<T> {
    fn default() -> Self {
        Self { layers: Vec::new(), shapes: HashSet::default() }
    }
}

impl<T: Clone> Paths<T> {
    pub fn insert(&mut self, pattern: &str, value: T) -> Result<(), String> {
        if !pattern.starts_with('/') {
            return Err("a route needs a path that starts with a slash, such as \"/shops/{id}\"".into());
        }
        if pattern.replace("{*", "{").contains(['*', '?']) {
            return Err("a path has no query, and `*` stands only as in \"/files/{*rest}\"".into());
        }
        let pattern = utf8_percent_encode(pattern, NEVER_SENT_BARE).to_string();
        if !self.shapes.insert(shape(&pattern)) {
            return Err("an earlier route matches exactly the same requests; merge the two".into());
        }
        let ranked = Ranked { rank: pattern.split('/').map(rank).collect(), value };
        // matchit wants a catch-all to match something, but "all below /files/" includes /files/.
        let folder = pattern.split_once("{*").map(|(folder, _)| folder);
        folder.into_iter().chain([&*pattern]).try_for_each(|pattern| self.place(pattern, &ranked))
    }

    pub fn find<'a>(&'a self, path: &'a str) -> Option<Match<'a, 'a, &'a T>> {
        let found = self.layers.iter().filter_map(|layer| layer.at(path).ok()).max_by_key(|found| &found.value.rank)?;
        Some(Match { value: &found.value.value, params: found.params })
    }

    fn place(&mut self, pattern: &str, ranked: &Ranked<T>) -> Result<(), String> {
        let mut fresh = Router::new();
        fresh
            .insert(pattern, ranked.clone())
            .map_err(|error: InsertError| format!("{error}; write parameters as in \"/shops/{{id}}\""))?;
        if !self.layers.iter_mut().any(|layer| layer.insert(pattern, ranked.clone()).is_ok()) {
            self.layers.push(fresh);
        }
        Ok(())
    }
}

fn rank(segment: &str) -> u8 {
    match segment {
        _ if segment.contains("{*") => 0,
        _ if segment.starts_with('{') && segment.ends_with('}') => 1,
        _ if segment.contains('{') => 2,
        _ => 3,
    }
}

/// A pattern without its parameters' names.
fn shape(pattern: &str) -> String {
    let mut in_name = false;
    let outside_names = |&letter: &char| {
        in_name = letter == '{' || in_name && letter != '}';
        !in_name || letter == '*'
    };
    pattern.chars().filter(outside_names).collect()
}

const NEVER_SENT_BARE: &AsciiSet = &CONTROLS.add(b' ');
