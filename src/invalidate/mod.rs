//! Purges, across the fleet.
