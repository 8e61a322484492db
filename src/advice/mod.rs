//! What keeps costing hits, and the setting that would fix it.
