//! Text with a route's `{parameters}` in it, as in `tags` and `invalidates`.

use percent_encoding::percent_decode_str;

use super::Matched;

pub struct Template {
    /// Each is some literal text and the parameter that follows it.
    parts: Vec<(String, String)>,
    tail: String,
}

impl Template {
    pub(super) fn parse(text: &str, path: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((literal, opened)) = rest.split_once('{') {
            let (name, after) = opened.split_once('}').ok_or_else(|| format!("{text:?} lacks a closing brace"))?;
            let name = name.trim_start_matches('*');
            if !has_param(path, name) {
                return Err(format!("{text:?} uses {{{name}}}, which is not a parameter of the path {path:?}"));
            }
            parts.push((literal.into(), name.into()));
            rest = after;
        }
        Ok(Self { parts, tail: rest.into() })
    }

    /// With parameters as the request spelt them: for paths.
    pub fn encoded(&self, matched: &Matched) -> String {
        let parts = self.parts.iter().flat_map(|(literal, name)| [literal, matched.param(name).unwrap_or_default()]);
        parts.chain([self.tail.as_str()]).collect()
    }

    /// With percent-encoding undone: for tags.
    pub fn decoded(&self, matched: &Matched) -> String {
        percent_decode_str(&self.encoded(matched)).decode_utf8_lossy().into_owned()
    }

    /// Whether the author wrote a final `*`. One that a client put in a parameter does not count.
    pub fn is_prefix(&self) -> bool {
        self.tail.ends_with('*')
    }
}

/// Whether a route's path has a parameter of this name.
pub fn has_param(path: &str, name: &str) -> bool {
    path.contains(&format!("{{{name}}}")) || path.contains(&format!("{{*{name}}}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::route::tests::{at, routes};

    #[test]
    fn parameters_are_filled_in_and_stay_text() {
        let routes = routes(vec![at(None, "/shops/{id}/{*rest}")]).unwrap();
        let matched = routes.find("a", "/shops/a%20b/x/*");
        let template = Template::parse("shop-{id}:{rest}", "/shops/{id}/{*rest}").unwrap();
        assert_eq!(template.decoded(&matched), "shop-a b:x/*");
        assert!(!template.is_prefix());
    }

    #[test]
    fn an_unknown_parameter_is_named() {
        assert!(Template::parse("shop-{sid}", "/shops/{id}").err().unwrap().contains("{sid}"));
        assert!(Template::parse("shop-{id", "/shops/{id}").err().unwrap().contains("closing brace"));
    }
}
