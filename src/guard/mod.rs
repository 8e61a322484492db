//! What stands between a miss and the origin.
