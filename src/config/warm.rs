//! `[warm]`: the entries to fill before anyone asks.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarmSettings {
    pub urls: Vec<String>,
}
