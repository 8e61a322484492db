//! Single flight in the fleet.
