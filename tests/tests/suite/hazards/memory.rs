use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{device, devices, random};

#[model]
mod net {
    /// Each old value is dead after its sum, which is written to the same place.
    pub struct Squares<const N: usize> {
        transposed: Buffer![N, N],
        flipped: Buffer![N, N],
    }

    impl<const N: usize> Squares<N> {
        pub fn fold(&mut self) {
            self.transposed.assign(self.transposed + self.transposed.t());
            self.flipped.assign(self.flipped + self.flipped.flip([0]));
        }
    }

    pub type Two = Squares<2>;
    pub type Eight = Squares<8>;
    pub type Large = Squares<1024>;

    /// The products put each sum and its operand in the arena.
    pub fn between_products(input: Tensor![2, 2], identity: Tensor![2, 2]) -> (Tensor![2, 2], Tensor![2, 2]) {
        let (x, y) = (input.matmul(identity), identity.matmul(input));
        ((x + x.t()).matmul(identity), (y + y.flip([0])).matmul(identity))
    }

    pub fn flat_argmin(x: Tensor![2, 3]) -> u32 {
        x.t().argmin()
    }

    pub struct Thinned {
        p: Param![1024],
    }

    impl Thinned {
        pub fn step(&mut self, opt: &mut Sgd<Self>) -> Tensor![1024] {
            let y = self.p.dropout(0.5);
            opt.step(self, y.sum().backward());
            y
        }
    }

    pub struct Roomy(KvCache![1, 40, 2]);

    impl Roomy {
        pub fn attend(&mut self, x: Tensor![1, T <= 20, 2]) -> Tensor![1, T, 2] {
            self.0.attend(x * 0.0, x, x)
        }
    }

    #[ignore_keys("empty")]
    pub struct Pair {
        p: Param![2],
    }
}

#[test]
fn a_kernel_never_overwrites_what_it_still_reads_elsewhere() -> Result<()> {
    let target = device();
    macro_rules! folded {
        ($model:ident, $x:expr) => {{
            let mut model = net::$model::init(&target, 0)?;
            ["transposed", "flipped"].iter().try_for_each(|key| model.set(key, $x))?;
            model.fold(&mut Workspace::new(&target)?)?;
            [model.get("transposed")?, model.get("flipped")?]
        }};
    }
    let expected = |x: &[f32], side: usize| {
        let places = || (0..side).flat_map(|row| (0..side).map(move |column| (row, column)));
        let at = |row: usize, column: usize| x[row * side + column];
        [
            Vec::from_iter(places().map(|(row, column)| at(row, column) + at(column, row))),
            Vec::from_iter(places().map(|(row, column)| at(row, column) + at(side - 1 - row, column))),
        ]
    };
    assert_eq!(folded!(Two, &[1.0, 2.0, 3.0, 4.0]), [[2.0, 5.0, 5.0, 8.0], [4.0, 6.0, 4.0, 6.0]]);
    let x = random(0, 1024 * 1024);
    assert_eq!(folded!(Eight, &x[..64]), expected(&x, 8));
    // On a GPU, only a size that takes many blocks shows the race.
    assert!(folded!(Large, &x) == expected(&x, 1024));
    Ok(())
}

#[test]
fn a_temporary_is_not_reused_for_a_sum_that_reads_it_elsewhere() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        let (transposed, flipped) = net::between_products(&mut ws, &[1.0, 2.0, 3.0, 4.0], &[1.0, 0.0, 0.0, 1.0])?;
        assert_eq!([transposed.to_vec()?, flipped.to_vec()?], [[2.0, 5.0, 5.0, 8.0], [4.0, 6.0, 4.0, 6.0]]);
    }
    Ok(())
}

#[test]
fn a_flat_argmin_counts_in_the_transposed_order() -> Result<()> {
    for target in devices() {
        assert_eq!(net::flat_argmin(&mut Workspace::new(target)?, &[3.0, 1.0, 2.0, 0.0, 5.0, 4.0])?, 1);
    }
    Ok(())
}

#[test]
fn each_step_has_its_own_mask_and_rate() -> Result<()> {
    for target in devices() {
        let mut model = net::Thinned::init(target, 0)?;
        let (mut opt, mut ws, mut masks) = (Sgd::new(&model)?, Workspace::new(target)?, Vec::new());
        for rate in [0.5, 0.25, 0.125] {
            model.set("p", &[1.0; 1024])?;
            opt.lr = rate;
            let y = model.step(&mut ws, &mut opt)?.to_vec()?;
            assert!(y.iter().all(|&value| value == 0.0 || value == 2.0) && !masks.contains(&y));
            assert_eq!(model.get("p")?, Vec::from_iter(y.iter().map(|gradient| 1.0 - rate * gradient)));
            masks.push(y);
        }
    }
    Ok(())
}

#[test]
fn nan_beyond_the_length_stays_out_of_the_result() -> Result<()> {
    for target in devices() {
        let (mut cache, mut ws) = (net::Roomy::init(target, 0)?, Workspace::new(target)?);
        ["0.keys", "0.values"].iter().try_for_each(|key| cache.set(key, &[f32::NAN; 41 * 2]))?;
        // With equal scores, each position gets the mean of the values so far.
        for (x, means) in [(&[2.0, 4.0, 4.0, 8.0][..], &[2.0, 4.0, 3.0, 6.0][..]), (&[6.0, 0.0], &[4.0, 4.0])] {
            ws.poison()?;
            super::check(cache.attend(&mut ws, x)?, means, "the means")?;
        }
    }
    Ok(())
}

#[test]
fn unaligned_floats_load_beside_an_empty_tensor() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let header = br#"{"empty":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},"p":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#;
    assert_eq!(header.len() % 2, 1);
    let data = [1f32, 2.0].map(f32::to_le_bytes).concat();
    std::fs::write(&file, [&(header.len() as u64).to_le_bytes(), &header[..], &data].concat()).unwrap();
    let mut model = net::Pair::load(&device(), &file)?;
    assert_eq!(model.get("p")?, [1.0, 2.0]);
    assert_eq!(model.load_matching(&file, "")?, ["empty"]);
    Ok(())
}
