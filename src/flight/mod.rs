//! Single flight in a node.
