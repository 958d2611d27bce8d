//! The host's random numbers. Stored runs depend on them, so a seed gives the same values in every release and on
//! every target.

/// The constants of Wang Yi's wyrand, in its final version 4.2.
const INCREMENT: u64 = 0x2d35_8dcc_aa6c_78a5;
const MIX: u64 = 0x8bb8_4b93_962e_acc9;

/// The wyrand generator. Each draw adds a constant to the state, so two generators that draw equally often keep the
/// distance between their states.
#[derive(Clone, Debug)]
pub(crate) struct Rng {
    state: u64,
}

impl Rng {
    pub const fn with_seed(seed: u64) -> Rng {
        Rng { state: seed }
    }

    pub fn seed(&mut self, seed: u64) {
        self.state = seed;
    }

    /// The seed from which another generator would go on as this one does.
    pub fn get_seed(&self) -> u64 {
        self.state
    }

    #[inline]
    pub fn u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(INCREMENT);
        let (low, high) = self.state.carrying_mul(self.state ^ MIX, 0);
        low ^ high
    }

    #[inline]
    pub fn u32(&mut self) -> u32 {
        self.u64() as u32
    }

    /// A number that is at least 0 and below 1.
    #[inline]
    pub fn f64(&mut self) -> f64 {
        loop {
            // The greatest of these 63-bit fractions round up to 1.
            let fraction = (self.u64() >> 1) as f64 / (1u64 << 63) as f64;
            if fraction < 1.0 {
                return fraction;
            }
        }
    }

    /// Fisher and Yates's shuffle, from the front.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }

    /// Lemire's method, which rejects the few draws that would favour some results.
    #[inline]
    pub fn below(&mut self, end: u64) -> u64 {
        loop {
            let (low, high) = self.u64().carrying_mul(end, 0);
            if low >= end || low >= end.wrapping_neg() % end {
                return high;
            }
        }
    }
}

/// The values here are those of `fastrand` 2.5.0 on a 64-bit target, with which the first release made its runs.
#[cfg(test)]
mod tests {
    use super::Rng;

    #[test]
    fn a_seed_gives_the_values_that_it_always_has() {
        let mut random = Rng::with_seed(42);
        assert_eq!([random.u64(), random.u64()], [0xca71_d87c_7698_3989, 0x7e5b_a615_5208_5fc6]);
        assert_eq!(random.u32(), 0xbab8_8b9f);
        assert_eq!([random.f64(), random.f64()], [0.0399192379437866, 0.5420025441248097]);
        assert_eq!(random.get_seed(), 0xe20b_c4ff_541e_5b63);

        let mut items: [u8; 12] = std::array::from_fn(|index| index as u8);
        random.seed(42);
        random.shuffle(&mut items);
        assert_eq!(items, [4, 2, 11, 8, 0, 3, 5, 9, 6, 7, 1, 10]);
    }

    #[test]
    fn the_same_draws_are_rejected() {
        // At this bound, half of all draws are rejected.
        let mut random = Rng::with_seed(1);
        let expected =
            [0x63b1ef3b26b7f0d8, 0x13d30be911bd364, 0x63fa72e2264a9abd, 0x6c9977b230efd195, 0x825327da7d30245];
        assert_eq!([(); 5].map(|()| random.below((1 << 63) + 1)), expected);
    }
}
