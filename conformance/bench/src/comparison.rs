//! Compares ways of doing the same work, on a machine whose speed drifts.

use std::time::Duration;

use crate::report::median;

/// Measures each entrant `runs` times after one warm-up, and returns the results of each.
///
/// The entrants take turns, and another one starts each round, so that neither drift nor order favours any.
pub fn take_turns<E, R, const N: usize>(
    entrants: &[E; N],
    runs: usize,
    mut measure: impl FnMut(&E) -> R,
) -> [Vec<R>; N] {
    for entrant in entrants {
        measure(entrant);
    }
    let mut results: [Vec<R>; N] = std::array::from_fn(|_| Vec::new());
    for round in 0..runs {
        for turn in 0..N {
            let index = (round + turn) % N;
            results[index].push(measure(&entrants[index]));
        }
    }
    results
}

pub fn median_ms(times: &[Duration]) -> f64 {
    median(times.to_vec()).as_secs_f64() * 1000.0
}

#[derive(Clone, Copy)]
pub enum Unit {
    Milliseconds,
    Percent,
}

/// What `times` add to `baseline`, as in `+2.1% (+0.4 to +3.0)`.
///
/// Each time is compared with the baseline of its own round. The result is the median of those differences, and its
/// 95% confidence interval. With fewer than six rounds the interval is the whole range, and less certain than that.
pub fn added(baseline: &[Duration], times: &[Duration], unit: Unit) -> String {
    let difference = |(baseline, time): (&Duration, &Duration)| match unit {
        Unit::Milliseconds => (time.as_secs_f64() - baseline.as_secs_f64()) * 1000.0,
        Unit::Percent => (time.div_duration_f64(*baseline) - 1.0) * 100.0,
    };
    let mut differences: Vec<f64> = baseline.iter().zip(times).map(difference).collect();
    differences.sort_by(f64::total_cmp);

    // The number of samples below the true median is binomial, with a standard deviation of half the root of the count.
    let count = differences.len();
    let rank = (count as f64 - 1.96 * (count as f64).sqrt()) / 2.0;
    let outliers = (rank.round() as usize).saturating_sub(1);
    let low = differences[outliers];
    let middle = differences[(count - 1) / 2].midpoint(differences[count / 2]);
    let high = differences[count - 1 - outliers];
    match unit {
        Unit::Milliseconds => format!("{middle:+.2} ms ({low:+.2} to {high:+.2})"),
        Unit::Percent => format!("{middle:+.1}% ({low:+.1} to {high:+.1})"),
    }
}
