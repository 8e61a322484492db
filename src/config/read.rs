//! Reads the tree into the settings' types, adding the place and the key to each error.
//!
//! Text serves for a number or a boolean, since the environment has nothing else, and one value serves for a list.

use std::path::Path;

use serde::de::value::{MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::tree::{Node, Value};
use super::{ConfigError, Place};

/// The name of the newtype that asks for a path relative to the file that gives it.
pub(super) const PATH: &str = "PathRelativeToFile";

impl Node {
    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        T::deserialize(self).map_err(|error| error.at(&self.place))
    }

    fn parsed<T: std::str::FromStr>(&self) -> Option<T> {
        if let Value::Text(text) = &self.value { text.trim().parse().ok() } else { None }
    }
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
            match (self.parsed(), self.parsed()) {
                (Some(whole), _) => visitor.visit_i64(whole),
                (None, Some(fraction)) => visitor.visit_f64(fraction),
                (None, None) => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match &self.value {
            Value::Text(text) => visitor.visit_str(text),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Table(table) => visitor.visit_map(Entries { rest: table.iter(), current: None }),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.parsed() {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match (&self.value, &self.place) {
            (Value::List(_), _) => self.deserialize_any(visitor),
            (Value::Text(text), Place::Override(_)) => {
                visitor.visit_seq(SeqDeserializer::new(text.split(',').map(str::trim).filter(|item| !item.is_empty())))
            }
            _ => visitor.visit_seq(Items(std::slice::from_ref(self).iter())),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, ConfigError> {
        match (&self.value, &self.place) {
            (Value::Text(text), Place::Line(file, _)) if name == PATH && !text.contains("://") && !text.is_empty() => {
                let path = file.parent().unwrap_or(Path::new("")).join(text);
                visitor.visit_newtype_struct(StrDeserializer::new(&path.to_string_lossy()))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ConfigError> {
        match self.value {
            // Serde would fill the fields from a list, in order.
            Value::List(_) => Err(Error::invalid_type(serde::de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, ConfigError> {
        match &self.value {
            Value::Text(text) => visitor.visit_enum(StrDeserializer::new(text)),
            _ => Err(ConfigError::new(format_args!("write one of these, in quotes: {}", names.join(", ")))),
        }
    }

    numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    numbers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    numbers!(deserialize_f32 deserialize_f64);

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct tuple tuple_struct map identifier ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = ConfigError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ConfigError> {
        self.0.next().map(|item| seed.deserialize(item).map_err(|error| error.at(&item.place))).transpose()
    }
}

struct Entries<'a> {
    rest: std::collections::btree_map::Iter<'a, String, Node>,
    current: Option<(&'a String, &'a Node)>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = ConfigError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ConfigError> {
        self.current = self.rest.next();
        let Some((key, node)) = self.current else { return Ok(None) };
        let read = seed.deserialize(StrDeserializer::<ConfigError>::new(key));
        read.map(Some).map_err(|error| error.at(&node.place).under(key))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ConfigError> {
        let (key, node) = self.current.take().ok_or_else(|| ConfigError::new("a value has no key"))?;
        seed.deserialize(node).map_err(|error| error.at(&node.place).under(key))
    }
}

/// The keys that a settings struct takes, as serde knows them.
pub(super) fn keys<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut keys = &[][..];
    // Only the call to `deserialize_struct` matters, not the value.
    drop(T::deserialize(KeyNames(&mut keys)));
    keys
}

struct KeyNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for KeyNames<'_> {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_map(MapDeserializer::new(std::iter::empty::<((), ())>()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
