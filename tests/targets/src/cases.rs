//! One call of each of the kernels' routines. The host runs these in the build script, and then the target does.

use alloc::vec::Vec;
use tensor_core::prelude::*;
use tensor_core::{ErrorKind, Result};

pub const SEED: u64 = 7;

#[model]
pub mod net {
    pub struct Layers {
        wide: Conv2d![19, 21, 3, padding = 1],
        strided: Conv2d![21, 18, 5, stride = 2, padding = 2],
        depthwise: Conv2d![18, 18, 3, padding = 1, groups = 18],
        norm: BatchNorm2d<18>,
        encoder: TransformerEncoderLayer![18, 2, 37, dropout = 0.0, activation = "gelu", batch_first = true],
        memory: Gru![18, 9, batch_first = true],
    }

    impl Layers {
        pub fn run(&self, x: Tensor![B <= 2, 19, 12, 13]) -> Tensor![B, 42, 9] {
            let maps = self.norm(self.depthwise(self.strided(self.wide(x).silu())));
            self.memory(self.encoder(maps.flatten(2).transpose(1, 2))).0
        }
    }

    pub struct Products {
        packed: Linear<260, 381>,
        plain: Param![260, 70],
        small: Linear<260, 21>,
    }

    impl Products {
        pub fn run(&self, x: Tensor![M <= 17, 260]) -> Tensor![M, 3] {
            let (wide, narrow) = (self.packed(x), x.matmul(self.plain));
            let three_rows = self.small(x[0] * arange(3).unsqueeze(1)).square().mean();
            stack([wide.amax(1), narrow.amin(1), linear(narrow, self.plain).amax(1) + three_rows], 1)
        }
    }

    pub struct Learner {
        conv: Conv2d![19, 17, 3],
        head: Linear<17, 3>,
    }

    impl Learner {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![2, 19, 12, 13], y: Tensor![2, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.head(self.conv(x).tanh().dropout(0.3).mean([2, 3])), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    pub struct Narrow {
        #[bf16]
        half: Linear<76, 33>,
        #[int8]
        byte: Linear<76, 33>,
        #[int4]
        nibble: Linear<76, 33>,
        #[int8]
        filters: Conv2d![19, 17, 3],
    }

    impl Narrow {
        pub fn run(&self, x: Tensor![1, 19, 12, 13]) -> (Tensor![39, 33], Tensor![1, 17, 10, 11]) {
            let rows = x.reshape([39, 76]);
            (self.half(rows) + self.byte(rows) + self.nibble(rows), self.filters(x))
        }
    }

    pub fn functions(x: Tensor![N <= 201]) -> Tensor![7, N] {
        let rounded = (x / 8.0).round() + (x / 3.0).floor();
        stack([x.sigmoid(), x.tanh(), (x / 30.0).erf(), x.sin(), x.abs().log1p().sqrt(), rounded, x.flip(0).sort(0).0])
    }

    pub fn extremes(x: Tensor![N <= 67]) -> (Tensor![N], f32) {
        (x.relu(), x.amax())
    }

    pub fn signed(x: Tensor![2, dtype = u32]) -> Tensor![2, dtype = i32] {
        x - 5
    }

    pub fn draws() -> Tensor![37] {
        rand([37])
    }

    pub fn look_up(table: Tensor![3], index: Tensor![2, dtype = u32]) -> Tensor![2] {
        table.index_select(0, index)
    }
}

pub fn input(length: usize) -> Vec<f32> {
    (0..length).map(|position| (position * 7919 % 211) as f32 / 105.0 - 1.0).collect()
}

/// Gives `report` the name of each result, the error that it may have, and its values.
pub fn run(cpu: &Cpu, report: &mut dyn FnMut(&str, f32, &[f32])) -> Result<()> {
    let x = input(2 * 19 * 12 * 13);
    let (layers, mut ws, one) = (net::Layers::init(cpu, SEED)?, Workspace::new(cpu)?, &x[..x.len() / 2]);
    report("uniform weights", 0.0, &layers.get("wide.weight")?);
    report("two images", 1e-4, layers.run(&mut ws, &x)?.as_slice());
    report("one image", 1e-4, layers.run(&mut ws, one)?.as_slice());

    let (products, mut ws) = (net::Products::init(cpu, SEED)?, Workspace::new(cpu)?);
    for rows in [1, 2, 3, 4, 5, 7, 16, 17] {
        report("products", 1e-4, products.run(&mut ws, &x[..260 * rows])?.as_slice());
    }

    let (mut learner, mut ws) = (net::Learner::init(cpu, SEED)?, Workspace::new(cpu)?);
    let mut opt = Adam::new(&learner)?;
    ws.seed(SEED);
    for _ in 0..4 {
        report("a loss", 1e-4, &[learner.train(&mut ws, &mut opt, &x, &[2, 0])?]);
    }
    assert_eq!(learner.train(&mut ws, &mut opt, &x, &[3, 0]).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(learner.train(&mut ws, &mut opt, one, &[2, 0]).unwrap_err().kind(), ErrorKind::Shape);

    let mut ws = Workspace::new(cpu)?;
    let (products, maps) = net::Narrow::init(cpu, SEED)?.run(&mut ws, one)?;
    report("narrow products", 1e-4, products.as_slice());
    report("narrow filters", 1e-4, maps.as_slice());

    let (sweep, mut ws) = (Vec::from_iter((-100..=100i8).map(f32::from)), Workspace::new(cpu)?);
    let functions = net::functions(&mut ws, &sweep)?.as_slice();
    assert!(functions[..sweep.len()].iter().all(|sigmoid| (0.0..=1.0).contains(sigmoid)));
    report("functions", 1e-6, functions);

    let mut ws = Workspace::new(cpu)?;
    for (length, position) in [3, 64, 67].into_iter().flat_map(|length| (0..length).map(move |at| (length, at))) {
        let mut x = input(length);
        x[position] = f32::NAN;
        let (positive, largest) = net::extremes(&mut ws, &x)?;
        assert!(largest.is_nan() && positive.as_slice()[position].is_nan(), "a NaN at {position} of {length} is lost");
    }

    let mut ws = Workspace::new(cpu)?;
    ws.seed(u64::MAX - SEED);
    report("uniform draws", 0.0, net::draws(&mut ws)?.as_slice());

    let mut ws = Workspace::new(cpu)?;
    assert_eq!(net::signed(&mut ws, &[0, 0x7fff_ffff])?.as_slice(), [-5, 0x7fff_fffa]);
    assert_eq!(net::signed(&mut ws, &[0, u32::MAX]).unwrap_err().kind(), ErrorKind::OutOfRange);

    // With 32 bits, such an index would be a negative offset.
    let failure = net::look_up(&mut Workspace::new(cpu)?, &[1.0; 3], &[0, 0x9000_0000]).unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::OutOfRange);
    Ok(())
}
