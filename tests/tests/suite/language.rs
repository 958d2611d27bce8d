//! The forms of the language, and what it refuses.
#![forbid(unsafe_code)]

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::device;

#[model]
mod net {
    use super::*;

    const HALF: usize = 2;
    pub const WIDTH: usize = 2 * HALF;
    pub const SCALES: [f32; HALF] = [0.5, sqrt(4.0)];
    type Row = Tensor![WIDTH];

    struct Affine<const N: usize, const SHIFT: f32 = 0.0, const GATED: bool = false> {
        #[init(constant(N as f32))]
        scale: Param![N],
        #[when(GATED)]
        #[init(constant(-1.0))]
        gate: Param![],
    }

    impl<const M: usize, const S: f32, const G: bool> Affine<M, S, G> {
        fn forward(&self, x: Tensor) -> Tensor {
            let y = x * self.scale + S;
            if G { y * self.gate } else { y }
        }
    }

    pub type Two = Stack<2>;

    pub struct Stack<const DEPTH: usize, const LAST: usize = { DEPTH - 1 }> {
        blocks: [Affine![WIDTH, shift = 1.0]; LAST + 1],
        tail: (Affine![2 * HALF, gated = true], Identity),
        #[init(ones)]
        extras: [Param![WIDTH]; 2],
    }

    impl<const DEPTH: usize> Stack<DEPTH> {
        pub fn forward(&self, x: Tensor![B <= DEPTH, WIDTH]) -> Tensor![B, WIDTH] {
            self.tail(self.blocks(x)) + self.extras[LAST - 1] + self.extras[-1]
        }

        pub fn backwards(&self, mut x: Row) -> Row {
            for (index, block) in self.blocks.iter().enumerate().rev() {
                x = run(block, x) + index;
            }
            (self.tail.0)(x)
        }

        pub fn modes(&mut self) -> (bool, bool, bool) {
            (training(), self.eval().is_training(), self.is_training())
        }

        fn is_training(&self) -> bool {
            training()
        }
    }

    fn run(block: &Affine, x: Tensor) -> Tensor {
        block(x)
    }

    fn power(x: Tensor, #[default(2)] times: usize) -> Tensor {
        if times == 1 {
            return x;
        }
        x * power(x, times = times - 1)
    }

    fn halves(x: Tensor![N]) -> (Tensor, Tensor![N / 2]) {
        (x[..N / 2], x[N / 2..])
    }

    fn relu(x: Tensor) -> Tensor {
        x.relu() + 100.0
    }

    pub fn forms(x: Row, gain: f32) -> (Tensor![HALF], Tensor![HALF], f32, u32) {
        let (mut low, mut high) = halves(x);
        (low, high) = (high, low);
        let [first, .., last] = [power(low), x[..1], power(high, 3)].map(|part| part * gain);
        let mut parts = [first, last];
        for i in 0..10 {
            if i == 2 {
                break;
            }
            parts[i] *= SCALES[i];
        }
        let mut calls = 0;
        let mut count = |step: usize| calls += step;
        count(2);
        count(x.size(0));
        let sum = sum(x);
        (parts[0], relu(-parts[1]), sum / (WIDTH as f32).sqrt(), calls)
    }
}

#[test]
fn blocks_arrays_tuples_and_parameters() -> Result<()> {
    let target = device();
    let (mut model, x) = (net::Two::init(&target, 0)?, [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(model.forward(&mut Workspace::new(&target)?, &x)?.to_vec()?, x.map(|x| -4.0 * (16.0 * x + 5.0) + 2.0));
    assert_eq!(model.backwards(&mut Workspace::new(&target)?, &x)?.to_vec()?, x.map(|x| -4.0 * (16.0 * x + 9.0)));
    assert_eq!(model.modes(&mut Workspace::new(&target)?)?, (true, false, true));
    assert_eq!(model.get("tail.0.gate")?, [-1.0]);
    assert!(model.get("blocks.0.gate").is_err());
    Ok(())
}

#[test]
fn closures_patterns_loops_and_functions() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (first, last, scaled_sum, calls) = net::forms(&mut ws, &[1.0, -2.0, 3.0, 4.0], 2.0)?;
    assert_eq!((first.to_vec()?, last.to_vec()?, scaled_sum, calls), (vec![9.0, 16.0], vec![100.0, 132.0], 3.0, 6));
    assert_eq!((net::WIDTH, net::SCALES), (4, [0.5, 2.0]));
    Ok(())
}

/// `ui-tests` shows how errors look. This lists many more messages, cheaply.
#[test]
fn refusals() {
    let bodies = [
        "x.reshape([B, 5])",
        "x.reshape([-1, -1])",
        "x.sum(2)",
        "x.sum([0, -2])",
        "x.squeeze()",
        "x.permute([0])",
        "x.narrow(1, 4, 3)",
        "x[[.., 6]]",
        "x[[.., 4..2]]",
        "x[[0, 0, 0]]",
        "x[x]",
        "x.expand([4, 6])",
        "x.matmul(x)",
        "x + zeros([4, 6])",
        "-(x > 0)",
        "x as i32 + (1 << 40)",
        "if_else(x, x, x)",
        "x & x",
        "x ^ 2",
        "x.max(1)",
        "x.softmax()",
        "x.softmax(axis = 1)",
        "x.gelu(approximate = \"fast\")",
        "x.dropout(1.5)",
        "mse_loss(x, x[0])",
        "cross_entropy(x, x.sum(1))",
        "cross_entropy(x, x.argmax(0))",
        "grad(x, x)",
        "grad(x.detach().sum(), x)",
        "{ for i in 0..B {} x }",
        "{ while true {} x }",
        "{ x = x + 1; x }",
        "{ x.relu(); x }",
        "{ let [a, b, c] = x.shape(); x }",
        "{ assert!(B > 4, \"{B} rows are too few\"); x }",
        "{ assert_eq!(x.size(0), 4); x }",
        "x * OUTSIDE",
        "x / (6 / 0)",
        "zeros([100000, 100000])",
        "x * pow(10, 100)",
        "{ for i in 0..1000000000 {} x }",
        "f(x)",
        "x as u32",
    ];
    let message = |body: &str| {
        let source = format!("mod m {{ pub fn f(x: Tensor![B <= 4, 6]) -> Tensor![B, 6] {{ {body} }} }}");
        let run = move || tensor_frontend::graphs(&source).map(drop).unwrap_err().to_string();
        // The stack that rustc gives a macro.
        format!("{body}\n    {}", std::thread::Builder::new().stack_size(8 << 20).spawn(run).unwrap().join().unwrap())
    };
    insta::assert_snapshot!(bodies.map(message).join("\n"));
}
