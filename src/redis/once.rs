//! Jobs that one node does for the fleet.
