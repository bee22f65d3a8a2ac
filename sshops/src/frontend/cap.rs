//! How much of a result is shown.

/// What a result that has to be cut shrinks to, unless the caller has named a size.
const SMALL: usize = 4096;
/// Of that, what is left for output beside highlights and notes.
const SMALL_OUTPUT: usize = 2400;

#[derive(Clone, Copy)]
pub struct Cap {
    /// Up to this many bytes, a result is whole.
    pub whole: usize,
    shrinks: bool,
}

impl Cap {
    /// A cap that nobody asked for. A large part of something helps no more than a small one.
    pub fn by_default(whole: usize) -> Self {
        Self { whole, shrinks: true }
    }

    /// The bytes for a result that is cut, with room left for its notes.
    pub fn when_cut(self) -> usize {
        if self.shrinks { self.whole.min(SMALL - 500) } else { self.whole }
    }

    /// The bytes for all streams of a cut output together, if it shrinks.
    pub(super) fn shrunk_output(self) -> Option<usize> {
        self.shrinks.then_some(self.whole.min(SMALL_OUTPUT))
    }
}

impl From<usize> for Cap {
    fn from(whole: usize) -> Self {
        Self { whole, shrinks: false }
    }
}

/// The largest cap per stream under which all streams together fit in `total`.
pub(super) fn fair_share(mut sizes: Vec<usize>, total: usize) -> usize {
    sizes.sort_unstable();
    let mut left = total;
    for (index, &size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - index);
        if size > share {
            return share;
        }
        left -= size;
    }
    total
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_fit_the_total(sizes in proptest::collection::vec(0usize..100, 0..8), total in 0usize..300) {
            let share = super::fair_share(sizes.clone(), total);
            let used = |share| sizes.iter().map(|&size: &usize| size.min(share)).sum::<usize>();
            assert!(used(share) <= total);
            assert!(share == total || used(share + 1) > total, "a larger share would fit");
        }
    }
}
