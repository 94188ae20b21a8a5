//! Prints the results as a Markdown table.

use std::{fs, thread};

use crate::rig;
use crate::sample::Sample;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Times,
    /// Shown as a percentage.
    Share,
    Bytes,
    BytesASecond,
    Count,
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

impl Unit {
    /// The divisor and the symbol that suit a value of this size.
    fn scale(self, value: f64) -> (f64, &'static str) {
        match self {
            Self::Seconds => [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")]
                .into_iter()
                .find(|(size, _)| value.abs() >= *size)
                .unwrap_or((1e-9, " ns")),
            Self::Times => (1.0, "×"),
            Self::Share => (0.01, "%"),
            Self::Bytes => (1e6, " MB"),
            Self::BytesASecond => (1e6, " MB/s"),
            Self::Count => (1.0, ""),
        }
    }

    fn show(self, value: f64) -> String {
        let (size, symbol) = self.scale(value);
        digits(value / size) + symbol
    }
}

/// About three significant ones.
fn digits(value: f64) -> String {
    match value.abs() {
        100.0.. => grouped(value.round() as i64),
        10.0.. => ((value * 10.0).round() / 10.0).to_string(),
        _ => ((value * 100.0).round() / 100.0).to_string(),
    }
}

/// With commas between the thousands.
pub fn grouped(number: impl TryInto<i64>) -> String {
    match number.try_into().unwrap_or(i64::MAX) {
        small @ -999..=999 => small.to_string(),
        large => format!("{},{:03}", grouped(large / 1000), large.abs() % 1000),
    }
}

pub fn heading(quick: bool) {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("unnamed");
    let (cores, kernel) = (thread::available_parallelism().unwrap(), fs::read_to_string("/proc/sys/kernel/osrelease"));
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    print!("Linux {} on {cores} cores ({model}), load {}", kernel.unwrap().trim(), load.split(' ').next().unwrap());
    let notes = [
        rig::forced_mode().map(|mode| format!("`{mode}` mode")),
        rig::in_guest().then(|| "**emulated** in a QEMU guest".into()),
        quick.then(|| "**a quick run**, whose figures mean little".into()),
    ];
    notes.iter().flatten().for_each(|note| print!(", {note}"));
    println!(".\n\n| What | Figure | Spread | Target | |\n|---|--:|--:|---|---|");
}

pub fn section(name: &str, title: &str) {
    println!("| **{title}** (`{name}`) | | | | |");
}

/// The figure is the median of the rounds, and the spread runs from the least to the greatest.
pub fn row(what: impl AsRef<str>, sample: &Sample, unit: Unit, target: Target) {
    let figure = sample.median();
    let (size, symbol) = unit.scale(figure);
    let [least, greatest] = [0.0, 1.0].map(|share| digits(sample.quantile(share) / size));
    let verdict = |met| if met { "met" } else { "**missed**" };
    let (target, verdict) = match target {
        Target::None => (String::new(), ""),
        Target::AtMost(limit) => (format!("≤ {}", unit.show(limit)), verdict(figure <= limit)),
        Target::AtLeast(limit) => (format!("≥ {}", unit.show(limit)), verdict(figure >= limit)),
    };
    println!("| {} | {} | {least} to {greatest}{symbol} | {target} | {verdict} |", what.as_ref(), unit.show(figure));
}
