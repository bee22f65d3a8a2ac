//! Taking measurements in turn, and summing them up.

use std::time::Instant;

use anyhow::Result;

/// One measurement for each round.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The 10th and 90th percentiles, rounded outwards: with few rounds, the extremes.
    pub fn spread(&self) -> (f64, f64) {
        let sorted = self.sorted();
        let cut = sorted.len() / 10;
        (sorted[cut], sorted[sorted.len() - 1 - cut])
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|value| value * factor).collect())
    }

    /// Divides round by round, so that a slow spell of the machine hits both sides alike.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }

    fn quantile(&self, fraction: f64) -> f64 {
        let sorted = self.sorted();
        let place = (sorted.len() - 1) as f64 * fraction;
        sorted[place.floor() as usize].midpoint(sorted[place.ceil() as usize])
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

/// Runs every contender once per round, in the same order.
pub fn in_turn<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut() -> Result<f64>; N],
) -> Result<[Samples; N]> {
    let mut samples = std::array::from_fn(|_| Samples::default());
    for _ in 0..rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.0.push(contender()?);
        }
    }
    Ok(samples)
}

/// The seconds that `work` took, and its result.
pub fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed().as_secs_f64(), result)
}
