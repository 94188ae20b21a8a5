//! Repeated measurements of one quantity.

use std::time::Instant;

/// One value for each round.
#[derive(Clone, Default)]
pub struct Sample(pub Vec<f64>);

impl FromIterator<f64> for Sample {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Sample {
    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Round by round, so that a slow spell of the machine falls on both sides.
    pub fn over(&self, base: &Self) -> Self {
        self.0.iter().zip(&base.0).map(|(value, base)| value / base).collect()
    }

    pub fn minus(&self, base: &Self) -> Self {
        self.0.iter().zip(&base.0).map(|(value, base)| value - base).collect()
    }

    /// As a share of the base.
    pub fn excess(&self, base: &Self) -> Self {
        self.minus(base).over(base)
    }
}

/// What each side gave in each round.
pub struct Rounds<S, T>(Vec<(S, T)>);

impl<S: Copy + PartialEq, T> Rounds<S, T> {
    /// Measures every side in every round. Each round begins with a different side.
    pub fn interleave(rounds: usize, sides: &[S], mut measure: impl FnMut(S) -> T) -> Self {
        let order = (0..rounds).flat_map(|round| sides.iter().cycle().skip(round).take(sides.len()));
        Self(order.map(|&side| (side, measure(side))).collect())
    }

    pub fn of(&self, side: S, value: impl Fn(&T) -> f64) -> Sample {
        self.0.iter().filter(|(which, _)| *which == side).map(|(_, result)| value(result)).collect()
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// The seconds that one repeat takes: the median of the batches' means.
pub fn seconds_each(batches: usize, repeats: usize, mut work: impl FnMut()) -> f64 {
    let batch = |_| seconds(|| (0..repeats).for_each(|_| work())) / repeats as f64;
    (0..batches).map(batch).collect::<Sample>().median()
}
