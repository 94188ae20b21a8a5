//! Policies, tag rules, critical actions, influence and labels. Nothing here does I/O.

pub mod call;
