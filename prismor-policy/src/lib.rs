//! Policies, tag rules, critical actions, influence and labels. Nothing here does I/O.

pub mod action;
pub mod call;
pub mod data;
pub mod decide;
pub mod edit;
pub mod finding;
pub mod ifc;
pub mod ledger;
mod path;
pub mod phrase;
pub mod policy;
pub mod rule;
pub mod tables;
pub mod tag;
