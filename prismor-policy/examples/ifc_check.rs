//! Times the label check: `cargo run --release -p prismor-policy --example ifc_check`.

use std::hint::black_box;
use std::time::Instant;

use prismor_policy::ifc::Lattice;

const ROUNDS: usize = 21;
const CHECKS_A_ROUND: u32 = 200_000;

fn main() -> Result<(), serde_json::Error> {
    let chain = Lattice::default();
    let diamond: Lattice = serde_json::from_str(
        r#"{"dominates": {"public": ["public"], "pii": ["public", "pii"], "pci": ["public", "pci"],
                          "top": ["public", "pii", "pci", "top"]}}"#,
    )?;
    for (name, lattice, clearance, labels) in [
        ("chain, allowed", &chain, "secret", &["public", "confidential", "internal"][..]),
        ("chain, denied", &chain, "internal", &["public", "confidential"]),
        ("compartments, allowed", &diamond, "top", &["public", "pii", "pci"]),
    ] {
        let mut rounds = [(); ROUNDS].map(|()| {
            let start = Instant::now();
            for _ in 0..CHECKS_A_ROUND {
                drop(black_box(black_box(lattice).check(black_box(clearance), black_box(labels))));
            }
            start.elapsed() / CHECKS_A_ROUND
        });
        rounds.sort();
        println!("{name:<24}{:>8?} a check (median of {ROUNDS} rounds)", rounds[ROUNDS / 2]);
    }
    Ok(())
}
