//! One check of labels against a clearance.

use std::hint::black_box;

use prismor_policy::ifc::Lattice;
use serde_json::json;

use crate::lab::Lab;
use crate::report::Target::AtMost;
use crate::report::Unit::Seconds;
use crate::report::{row, section};
use crate::sample::seconds_each;

pub fn measure(lab: &Lab) {
    section("labels", "A label check");
    let chain = Lattice::default();
    let compartments: Lattice = serde_json::from_value(json!({"dominates": {
        "public": ["public"], "pii": ["public", "pii"], "pci": ["public", "pci"], "top": ["public", "pii", "pci", "top"],
    }}))
    .unwrap();
    for (name, lattice, clearance, labels) in [
        ("Allowed, on a chain", &chain, "secret", &["public", "confidential", "internal"][..]),
        ("Denied, on a chain", &chain, "internal", &["public", "confidential"]),
        ("Allowed, with compartments", &compartments, "top", &["public", "pii", "pci"]),
    ] {
        let check = || drop(black_box(black_box(lattice).check(black_box(clearance), black_box(labels))));
        let rounds = (0..lab.rounds(5)).map(|_| seconds_each(10, lab.size(20_000), check));
        row(name, &rounds.collect(), Seconds, AtMost(1e-6));
    }
}
