//! The SQLite store.

pub mod chain;
pub mod query;
