//! `#[check(..)]` finds the first bad value, and `#[inspect]` keeps the named ones.

use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, random};

#[model]
mod net {
    fn halve(h: Tensor) -> Tensor {
        h * 0.5 // halved
    }

    #[check(finite)]
    pub fn chain(x: Tensor![B <= 4, 2]) -> f32 {
        let logs = x.log(); // logs
        let mut h = halve(logs);
        h = (h * 100.0).exp(); // overflow
        let safe = if_else(x > 1.0, (x - 1.0).log(), 0.0)[[.., 0]];
        let is_large = x > 1.0;
        h.sum() + safe.sum()
    }

    #[check(not_nan)]
    pub fn masked(x: Tensor![2], hidden: Tensor![2, dtype = bool]) -> Tensor![2] {
        let scores = x.masked_fill(hidden, f32::NEG_INFINITY);
        scores.softmax(0) // softmax
    }

    #[check(finite)]
    pub fn running(xs: Tensor![T <= 3]) -> f32 {
        let turn = |total, x| (total + x.sqrt(), ()); // turn
        let (total, _) = scan(turn, zeros([]), xs); // scan
        total * 2.0
    }

    pub struct Root {
        #[init(ones)]
        w: Param![2],
    }

    impl Root {
        fn loss(&self, x: Tensor, y: Tensor) -> Tensor {
            let h = self.w * x;
            let roots = h.sqrt(); // sqrt
            roots.gather(0, y).sum()
        }

        #[check(finite)]
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![2], y: Tensor![1, dtype = u32]) {
            opt.step(self, self.loss(x, y).backward()); // step
        }
    }

    pub struct Picture {
        #[init(weight = constant(1e20))]
        layers: (Conv2d![1, 2, 1, bias = false], Relu),
    }

    impl Picture {
        #[check(finite)]
        pub fn plane(&self, x: Tensor![1, 1, 2, W <= 3]) -> f32 {
            let planes = self.layers(x); // convolution
            planes.amax()
        }
    }

    pub struct Decoder {
        cache: KvCache![1, 4, 2],
    }

    impl Decoder {
        #[check(finite)]
        pub fn next(&mut self, x: Tensor![1, T <= 2, 2], seen: Tensor![4, dtype = bool]) -> Tensor![1, T, 2] {
            self.cache.attend(x, x, x, attn_mask = seen) // attention
        }
    }

    pub struct Mlp {
        layers: (Linear<3, 3>, Linear<3, 1>),
    }

    impl Mlp {
        #[check(finite)]
        pub fn checked(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 5, 3]) -> f32 {
            self.plain(opt, x)
        }

        pub fn plain(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 5, 3]) -> f32 {
            let loss = self.layers(x).mean(); // layers
            opt.step(self, loss.backward());
            loss
        }
    }

    #[inspect]
    pub fn unchecked(x: Tensor![B <= 2], by: u32) -> f32 {
        let (unused, by) = (x[0] + 1.0, by);
        x.log().sum()
    }
}

/// The line of the model that ends with this comment.
fn line(comment: &str) -> usize {
    let ending = format!("// {comment}");
    1 + include_str!("debugging.rs").lines().position(|line| line.ends_with(&ending)).unwrap()
}

/// Checks a failure's first line, and gives the kernel that it names, which must be one of `plan`'s.
#[track_caller]
fn blamed(failure: String, comment: &str, words: &str, plan: tensor_core::Plan) -> String {
    let (first, rest) = failure.split_once('\n').unwrap_or_else(|| panic!("no kernel in: {failure}"));
    assert_eq!(first, format!("NotFinite: {}:{}: {words} of its elements", file!(), line(comment)));
    let kernel = plan.kernels().iter().find(|kernel| rest.ends_with(&format!("` by {kernel}")));
    let kernel = kernel.unwrap_or_else(|| panic!("{failure}\nis not in {plan}"));
    assert!(
        kernel.lines.contains(&(line(if comment == "scan" { "turn" } else { comment }) as u32)),
        "{failure}\n{plan}"
    );
    kernel.to_string()
}

#[test]
fn the_first_bad_value_is_named_and_can_be_read() -> Result<()> {
    for device in devices() {
        let mut ws = Workspace::new(device)?;
        ws.poison()?;
        // Below the bound, with NaNs that stay inside their line.
        assert_close(&[net::chain(&mut ws, &[1.0, 0.5])?], &[1.0], 1e-6, "the result");

        let failed = failure(net::chain(&mut ws, &[1.0, -1.0, 0.0, 1.0, -2.0, 1.0]));
        blamed(failed, "logs", "`logs` is NaN or infinite in 3", ws.plan());
        let logs = ws.intermediate("logs")?;
        assert_eq!((logs.shape, logs.line as usize), (vec![3, 2], line("logs")));
        assert_close(&logs.values, &[0.0, f32::NAN, f32::NEG_INFINITY, 0.0, f32::NAN, 0.0], 0.0, "logs");

        let failed = failure(net::chain(&mut ws, &[9.0, 1.0]));
        blamed(failed, "overflow", "`h.2` is NaN or infinite in 1", ws.plan());
        assert_close(&ws.intermediate("h.1")?.values, &[3f32.ln(), 0.0], 1e-6, "h.1");
        assert_eq!(ws.intermediate("h.2")?.values, [f32::INFINITY, 1.0]);
        assert_eq!(ws.intermediate("is_large")?.values, [1.0, 0.0]);

        assert_eq!(
            failure(net::chain(&mut ws, &[f32::NAN, f32::INFINITY])),
            "NotFinite: `x` was already NaN or infinite in 2 of its elements when `chain` was called"
        );
    }
    Ok(())
}

#[test]
fn not_nan_allows_a_mask() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    assert_eq!(net::masked(&mut ws, &[1.0, 2.0], &[false, true])?.to_vec()?, [1.0, 0.0]);
    let failed = failure(net::masked(&mut ws, &[1.0, 2.0], &[true, true]));
    blamed(failed, "softmax", "the `result` is NaN in 2", ws.plan());
    Ok(())
}

#[test]
fn a_scan_is_checked_by_its_results() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let failed = failure(net::running(&mut ws, &[1.0, -1.0, 1.0]));
    assert!(blamed(failed, "scan", "`total` is NaN or infinite in 1", ws.plan()).contains("T times"));
    assert_eq!(net::running(&mut ws, &[4.0, 9.0])?, 10.0);
    Ok(())
}

#[test]
fn a_failed_step_changes_nothing() -> Result<()> {
    let device = device();
    let mut model = net::Root::init(&device, 0)?;
    let (mut opt, mut ws) = (Sgd::new(&model)?, Workspace::new(&device)?);
    (opt.lr, opt.momentum) = (0.5, 0.5);
    let failed = failure(model.train(&mut ws, &mut opt, &[0.0, 4.0], &[0]));
    blamed(failed, "sqrt", "a gradient through this line is NaN or infinite in 1", ws.plan());
    assert_eq!(ws.intermediate("roots")?.values, [0.0, 2.0]);
    // In the program's order, the index comes before that gradient and after a NaN in `roots`.
    assert!(failure(model.train(&mut ws, &mut opt, &[0.0, 4.0], &[2])).starts_with("OutOfRange"));
    assert!(failure(model.train(&mut ws, &mut opt, &[-1.0, 4.0], &[2])).contains("`roots`"));

    opt.lr = 1e30;
    let failed = failure(model.train(&mut ws, &mut opt, &[1e30, 4.0], &[0]));
    blamed(failed, "step", "the new `self.w` is NaN or infinite in 1", ws.plan());

    // This is still the first step, with no momentum.
    opt.lr = 0.5;
    model.train(&mut ws, &mut opt, &[4.0, 4.0], &[0])?;
    assert_eq!(model.get("w")?, [0.5, 1.0]);

    model.set("w", &[1.0, f32::NAN])?;
    assert_eq!(
        failure(model.train(&mut ws, &mut opt, &[4.0, 4.0], &[0])),
        "NotFinite: `self.w` was already NaN or infinite in 1 of its elements when `Root::train` was called"
    );
    Ok(())
}

#[test]
fn a_convolution_is_read_in_pytorchs_order() -> Result<()> {
    let device = device();
    let (mut model, mut ws) = (net::Picture::init(&device, 0)?, Workspace::new(&device)?);
    let failed = failure(model.plane(&mut ws, &[0.0, 1e20, 0.0, -1e20]));
    blamed(failed, "convolution", "`planes` is NaN or infinite in 2", ws.plan());

    model.set("layers.0.weight", &[1.0, 10.0])?;
    assert_eq!(model.plane(&mut ws, &[1.0, 2.0, 3.0, 4.0])?, 40.0);
    let planes = ws.intermediate("planes")?;
    assert_eq!((planes.shape, planes.values), (vec![1, 2, 2, 2], vec![1.0, 2.0, 3.0, 4.0, 10.0, 20.0, 30.0, 40.0]));
    Ok(())
}

#[test]
fn attention_is_checked_but_not_its_mask_or_cache() -> Result<()> {
    let device = device();
    let (mut model, mut ws) = (net::Decoder::init(&device, 0)?, Workspace::new(&device)?);
    let seen = [true, false, true, true];
    let failed = failure(model.next(&mut ws, &[1e30, 1e30, 0.0, 0.0], &seen));
    assert!(blamed(failed, "attention", "the `result` is NaN or infinite in 2", ws.plan()).contains("attention"));
    // This leaves NaNs in the rows beyond the length.
    assert!(failure(model.next(&mut ws, &[f32::NAN; 4], &seen)).contains("`x` was already"));
    assert_eq!(model.next(&mut ws, &[1.0, 2.0], &seen)?.to_vec()?, [1.0, 2.0]);
    assert_eq!(model.next(&mut ws, &[3.0, 4.0], &seen)?.to_vec()?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn checks_change_no_result_and_tell_layers_on_one_line_apart() -> Result<()> {
    let device = device();
    let (mut checked, mut plain) = (net::Mlp::init(&device, 0)?, net::Mlp::init(&device, 0)?);
    let (mut opt, mut ws, mut plain_ws) = (Sgd::new(&plain)?, Workspace::new(&device)?, Workspace::new(&device)?);
    opt.lr = 0.1;
    for rows in [5, 1, 3] {
        let x = random(rows, 3 * rows as usize);
        let losses = [checked.checked(&mut ws, &mut opt, &x)?, plain.plain(&mut plain_ws, &mut opt, &x)?];
        assert_close(&losses[..1], &losses[1..], 1e-6, "the loss");
    }
    assert_close(&checked.get("layers.0.weight")?, &plain.get("layers.0.weight")?, 1e-6, "a weight");
    assert!(!plain_ws.plan().to_string().contains("check"));
    assert_eq!(
        failure(plain_ws.intermediate("loss")),
        "Key: `Mlp::plain` does not keep `loss` or any other intermediate; put `#[inspect]` on it"
    );

    checked.set("layers.0.weight", &[1e30; 9])?;
    let failed = failure(checked.checked(&mut ws, &mut opt, &[1e30; 3]));
    let kernel = blamed(failed, "layers", "a value of this line is NaN or infinite in 3", ws.plan());
    assert!(kernel.contains("matmul") && kernel.contains("self.layers.0.weight"), "{kernel}");
    Ok(())
}

#[test]
fn inspecting_alone_fails_no_call() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    assert_eq!(failure(ws.intermediate("x")), "Key: `x` has no value yet; call `unchecked` with this workspace first");
    assert!(net::unchecked(&mut ws, &[-3.0], 7)?.is_nan());
    assert_eq!(ws.intermediate_names().collect::<Vec<_>>(), ["x", "by", "unused"]);
    let unused = ws.intermediate("unused")?;
    assert_eq!((unused.shape, unused.values, ws.intermediate("by")?.values), (vec![], vec![-2.0], vec![7.0]));
    Ok(())
}

#[test]
fn a_wrong_name_gets_the_right_ones() -> Result<()> {
    let ws: Workspace<net::Chain, _> = Workspace::new(&device())?;
    let [logs, halved, overflow] = ["logs", "halved", "overflow"].map(line);
    assert_eq!(
        failure(ws.intermediate("h")),
        format!(
            "Key: `chain` has no intermediate `h`; that variable holds `h.0` (line {logs}), `h.1` (line {halved}), \
             `h.2` (line {overflow})"
        )
    );
    assert_eq!(
        failure(ws.intermediate("log")),
        "Key: `chain` has no intermediate `log`; its variables with a tensor, outside any `scan`, are \
         `h`, `is_large`, `logs`, `safe`, `x`"
    );
    Ok(())
}

#[test]
fn misuse_of_the_attributes_is_refused() {
    for (function, words) in [
        ("#[check] pub fn f() {}", "write `#[check(finite)]`"),
        ("#[check(nan)] pub fn f() {}", "write `#[check(finite)]`"),
        ("#[check(finite)] #[check(not_nan)] pub fn f() {}", "has one `#[check(..)]`"),
        ("#[inspect(h)] pub fn f() {}", "takes no arguments"),
        ("#[inspect] fn f() {}", "goes on the `pub fn` that the host calls"),
    ] {
        let error = tensor_frontend::graphs(&format!("mod m {{ {function} }}")).unwrap_err().to_string();
        assert!(error.contains(words), "{function} gives: {error}");
    }
}
