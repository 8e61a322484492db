//! Decide one request.
