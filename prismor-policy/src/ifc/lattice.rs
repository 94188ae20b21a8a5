//! A partial order of labels, and the stateless check of a flow against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The most labels in one lattice.
pub const MAX_LABELS: usize = 256;

/// Labels, ordered by which dominates which. It reads and writes as ACS's `{"dominates": {label: [labels]}}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Rows", into = "Rows")]
pub struct Lattice {
    /// Sorted.
    labels: Vec<String>,
    /// `rows[a][b]`: label `a` is at or above label `b`.
    rows: Vec<Vec<bool>>,
}

#[derive(Serialize, Deserialize)]
struct Rows {
    dominates: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LatticeError {
    #[error("a lattice has from 1 to {MAX_LABELS} labels")]
    Size,
    #[error("{0:?} dominates {1:?}, which has no row of its own")]
    Unknown(String, String),
    #[error("{0:?} is missing from its own row")]
    NotReflexive(String),
    #[error("{0:?} and {1:?} dominate each other")]
    Cycle(String, String),
    #[error("{0:?} dominates {1:?}, which dominates {2:?}, so its row must list {2:?} too")]
    NotTransitive(String, String, String),
}

/// Why a flow is denied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial<'a> {
    #[error("there are no source labels")]
    NoLabels,
    #[error("{0:?} is not a label of the lattice")]
    Unknown(&'a str),
    #[error("clearance {clearance:?} does not dominate {label:?}")]
    Above { clearance: &'a str, label: &'a str },
}

impl Lattice {
    /// Checks that the rows are a partial order. Each lists its own label and every label below it.
    pub fn new(dominates: BTreeMap<String, Vec<String>>) -> Result<Self, LatticeError> {
        let count = dominates.len();
        if !(1..=MAX_LABELS).contains(&count) {
            return Err(LatticeError::Size);
        }
        let labels: Vec<String> = dominates.keys().cloned().collect();
        let mut rows = vec![vec![false; count]; count];
        for ((label, below), row) in dominates.iter().zip(&mut rows) {
            for lower in below {
                row[labels.binary_search(lower).map_err(|_| LatticeError::Unknown(label.clone(), lower.clone()))?] =
                    true;
            }
        }
        let name = |index: usize| labels[index].clone();
        for a in 0..count {
            if !rows[a][a] {
                return Err(LatticeError::NotReflexive(name(a)));
            }
            for b in (0..count).filter(|&b| b != a && rows[a][b]) {
                if rows[b][a] {
                    return Err(LatticeError::Cycle(name(a), name(b)));
                }
                if let Some(c) = (0..count).find(|&c| rows[b][c] && !rows[a][c]) {
                    return Err(LatticeError::NotTransitive(name(a), name(b), name(c)));
                }
            }
        }
        Ok(Self { labels, rows })
    }

    /// Allows a flow only if the clearance dominates every label, and then returns the maximal labels, sorted.
    pub fn check<'a, S: AsRef<str>>(&self, clearance: &'a str, labels: &'a [S]) -> Result<Vec<&str>, Denial<'a>> {
        if labels.is_empty() {
            return Err(Denial::NoLabels);
        }
        let index = |label: &'a str| self.index(label).ok_or(Denial::Unknown(label));
        let cleared = &self.rows[index(clearance)?];
        let mut maximal = Vec::new();
        for label in labels.iter().map(S::as_ref) {
            let new = index(label)?;
            if !cleared[new] {
                return Err(Denial::Above { clearance, label });
            }
            if !maximal.iter().any(|&kept: &usize| self.rows[kept][new]) {
                maximal.retain(|&kept| !self.rows[new][kept]);
                maximal.push(new);
            }
        }
        maximal.sort_unstable();
        Ok(maximal.into_iter().map(|index| self.labels[index].as_str()).collect())
    }

    /// Every label, sorted by name.
    pub fn labels(&self) -> impl Iterator<Item = &str> + Clone {
        self.labels.iter().map(String::as_str)
    }

    pub fn contains(&self, label: &str) -> bool {
        self.index(label).is_some()
    }

    pub fn dominates(&self, upper: &str, lower: &str) -> bool {
        self.index(upper).zip(self.index(lower)).is_some_and(|(upper, lower)| self.rows[upper][lower])
    }

    /// The labels at or below this one.
    pub fn row<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a str> {
        self.labels().filter(move |lower| self.dominates(label, lower))
    }

    /// The label below all others, if there is one.
    pub fn bottom(&self) -> Option<&str> {
        self.join::<&str>(&[])
    }

    /// The least label that dominates all of these, if there is one.
    pub fn join<S: AsRef<str>>(&self, labels: &[S]) -> Option<&str> {
        let labels: Vec<usize> = labels.iter().map(|label| self.index(label.as_ref())).collect::<Option<_>>()?;
        let bounds: Vec<usize> = (0..self.rows.len()).filter(|&a| labels.iter().all(|&b| self.rows[a][b])).collect();
        let least = bounds.iter().find(|&&least| bounds.iter().all(|&bound| self.rows[bound][least]))?;
        Some(&self.labels[*least])
    }

    fn index(&self, label: &str) -> Option<usize> {
        self.labels.binary_search_by(|known| known.as_str().cmp(label)).ok()
    }
}

/// public < internal < confidential < secret
impl Default for Lattice {
    fn default() -> Self {
        let ranked = [("confidential", 2), ("internal", 1), ("public", 0), ("secret", 3)];
        Self {
            labels: ranked.map(|(label, _)| label.into()).into(),
            rows: ranked.map(|(_, upper)| ranked.map(|(_, lower)| upper >= lower).into()).into(),
        }
    }
}

impl TryFrom<Rows> for Lattice {
    type Error = LatticeError;

    fn try_from(rows: Rows) -> Result<Self, LatticeError> {
        Self::new(rows.dominates)
    }
}

impl From<Lattice> for Rows {
    fn from(lattice: Lattice) -> Self {
        let row = |label: &str| (label.into(), lattice.row(label).map(String::from).collect());
        Self { dominates: lattice.labels().map(row).collect() }
    }
}
