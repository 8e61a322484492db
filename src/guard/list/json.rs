//! Lists as JSON: an array of values or of objects, perhaps in an envelope, or one object a line.

use std::fmt;

use anyhow::Context;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Each, Item};

/// Builds no tree, so that a long list takes no more memory than its text.
pub fn read(text: &str, field: &str, each: &mut Each<'_>) -> anyhow::Result<()> {
    let (mut values, mut start) = (serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>(), 0);
    while values.next().transpose().context("this is not valid JSON")?.is_some() {
        let value = text.get(start..values.byte_offset()).unwrap_or_default();
        Items { field, each, takes_values: true }.deserialize(&mut serde_json::Deserializer::from_str(value))?;
        start = values.byte_offset();
    }
    Ok(())
}

struct Items<'a, 'b> {
    field: &'a str,
    each: &'a mut Each<'b>,
    /// False directly inside an envelope, where a lone value is a message and not an item.
    takes_values: bool,
}

impl Items<'_, '_> {
    fn value<E: Error>(self, text: &str) -> Result<(), E> {
        if self.takes_values { (self.each)(Item::Value(text.trim())).map_err(E::custom) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Items<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while array.next_element_seed(Items { field: self.field, each: self.each, takes_values: true })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            let is = |name: &str| key.eq_ignore_ascii_case(name);
            if is(self.field) || ENVELOPES.into_iter().any(is) {
                object.next_value_seed(Items { field: self.field, each: self.each, takes_values: is(self.field) })?;
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.value(text)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.value(itoa::Buffer::new().format(number))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.value(itoa::Buffer::new().format(number))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        if self.takes_values && number.abs() >= EXACT_BELOW {
            return Err(E::custom("this number is too long to read exactly: write it in quotes"));
        }
        self.value(&number.to_string())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }
}

const ENVELOPES: [&str; 9] = ["data", "ids", "items", "list", "records", "result", "results", "rows", "urls"];
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
