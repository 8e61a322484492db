//! Checks a parameter's values against `params`.

use std::borrow::Cow;
use std::num::IntErrorKind;
use std::sync::Arc;

use http::StatusCode;

use super::canned::Canned;
use crate::config::{Bound, ParamSettings};

pub struct ParamCheck {
    pub name: String,
    /// Says what the parameter must be, and never repeats what the client sent.
    pub rule: String,
    pub reply: Arc<Canned>,
    settings: ParamSettings,
}

impl ParamCheck {
    pub fn new(name: &str, settings: &ParamSettings) -> Self {
        let number = if takes_decimals(settings) { "a number" } else { "a whole number" };
        let demands = [
            settings.required.then(|| "be present".into()),
            match (settings.min, settings.max) {
                (Some(min), Some(max)) => Some(format!("be {number} from {min} to {max}")),
                (Some(min), None) => Some(format!("be {number} of at least {min}")),
                (None, Some(max)) => Some(format!("be {number} of at most {max}")),
                (None, None) => None,
            },
            settings.pattern.as_ref().map(|_| "have the expected form".into()),
        ];
        let demands = demands.into_iter().flatten().collect::<Vec<String>>().join(" and ");
        let rule = format!("The parameter `{name}` must {demands}");
        let reply = Arc::new(Canned::text(StatusCode::BAD_REQUEST, &rule));
        Self { name: name.into(), rule, reply, settings: settings.clone() }
    }

    /// A repeated parameter must pass each time, since origins differ on which one counts.
    pub fn passes<'a>(&self, values: impl Iterator<Item = Cow<'a, str>>) -> bool {
        let (mut values, pattern) = (values.peekable(), self.settings.pattern.as_ref());
        (values.peek().is_some() || !self.settings.required)
            && values.all(|value| self.is_in_range(&value) && pattern.is_none_or(|pattern| pattern.matches(&value)))
    }

    fn is_in_range(&self, value: &str) -> bool {
        match (self.settings.min, self.settings.max) {
            (None, None) => true,
            (min, max) if takes_decimals(&self.settings) => {
                let range = min.map_or(f64::MIN, Bound::as_f64)..=max.map_or(f64::MAX, Bound::as_f64);
                value.parse().is_ok_and(|value| range.contains(&value))
            }
            (min, max) => {
                let range = whole(min).unwrap_or(i128::MIN)..=whole(max).unwrap_or(i128::MAX);
                parse_whole(value).is_some_and(|value| range.contains(&value))
            }
        }
    }
}

fn takes_decimals(settings: &ParamSettings) -> bool {
    settings.min.iter().chain(&settings.max).any(|bound| matches!(bound, Bound::Decimal(_)))
}

fn whole(bound: Option<Bound>) -> Option<i128> {
    if let Some(Bound::Whole(bound)) = bound { Some(bound.into()) } else { None }
}

/// A number too long to hold is still above every `min`.
fn parse_whole(value: &str) -> Option<i128> {
    match value.parse() {
        Ok(number) => Some(number),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow && value.bytes().all(|b| b.is_ascii_digit()) => {
            Some(i128::MAX)
        }
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_sorts(settings: &str, good: &[&str], bad: &[&str]) {
        let check = ParamCheck::new("id", &toml::from_str(settings).unwrap());
        let passes = |value: &str| check.passes([Cow::from(value)].into_iter());
        assert!(good.iter().all(|value| passes(value)), "{settings}");
        assert_eq!(bad.iter().find(|value| passes(value)), None, "{settings}");
    }

    #[test]
    fn whole_bounds_are_exact_and_take_only_whole_numbers() {
        let long = "9".repeat(50);
        assert_sorts("min = 1", &["1", "007", &long], &["0", "-1", "", "1.5", "1e3", "x", " 1", &format!("{long}x")]);
        assert_sorts("max = 9007199254740992", &["9007199254740992", "-5"], &["9007199254740993", &long]);
    }

    #[test]
    fn decimal_bounds_take_any_finite_number() {
        assert_sorts("min = -90.0", &["-90", "12.5", "1e3"], &["-90.1", "NaN", "inf", ""]);
    }

    #[test]
    fn a_pattern_must_match_the_whole_value() {
        assert_sorts("pattern = 'tea|[a-z]{2}'", &["tea", "de"], &["teas", "xtea", "de\n", "DE"]);
    }
}
