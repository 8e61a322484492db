//! Fill entries before anyone asks.
