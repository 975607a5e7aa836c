//! The one policy for trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Pauses that double with each failure. Each is cut by up to half, at random, so that those who failed together
/// do not come back together. The numbers come from the thread's generator, which a simulation seeds.
#[derive(Clone, Copy, Debug)]
pub struct Retry(ExponentialBuilder);

impl Retry {
    pub const fn between_ms(first: u64, longest: u64) -> Self {
        // The jitter adds up to as much again.
        let (first, longest) = (Duration::from_micros(first * 500), Duration::from_micros(longest * 500));
        Self(ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().with_jitter())
    }

    /// How long to wait after a failure that came on top of `earlier` ones in a row.
    pub fn pause(self, earlier: u32) -> Duration {
        self.0.build().nth(earlier.min(32) as usize).expect("the pauses never end")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_are_spread_over_its_upper_half() {
        fastrand::seed(0);
        for (earlier, most) in [(0, 100), (1, 200), (3, 800), (4, 1000), (u32::MAX, 1000)] {
            let pauses: BTreeSet<_> =
                (0..200).map(|_| Retry::between_ms(100, 1000).pause(earlier).as_millis()).collect();
            assert!(
                pauses.len() > 40 && pauses.iter().all(|pause| (most / 2 - 1..=most).contains(pause)),
                "{pauses:?}"
            );
        }
    }
}
