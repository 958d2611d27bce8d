//! State that lasts from frame to frame.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, random};

#[model]
mod net {
    pub const LENGTH: usize = 24;

    pub struct Chain {
        first: CausalConv1d![4, 6, 3, stride = 2, dilation = 2, groups = 2, streams = 2],
        pointwise: CausalConv1d![6, 5, 1, streams = 2],
        #[frozen]
        gru: StreamingGru![5, 7, 2, batch_first = true, streams = 2],
        #[bf16]
        lstm: StreamingLstm![7, 3, batch_first = true, streams = 2],
    }

    impl Chain {
        pub fn whole(&self, x: Tensor![2, 4, LENGTH]) -> Tensor![LENGTH / 2, 2, 3] {
            self.lstm(self.gru(self.pointwise(self.first(x)).transpose(1, 2))).transpose(0, 1)
        }

        pub fn step(&mut self, x: Tensor![2, 4, 2 * (T <= 6)]) -> Tensor![T, 2, 3] {
            let features = self.pointwise.stream(self.first.stream(x)).transpose(1, 2);
            self.lstm.stream(self.gru.stream(features)).transpose(0, 1)
        }
    }

    pub struct Windows {
        samples: History![[1], 4],
        sums: History![[1], 4],
    }

    impl Windows {
        pub fn step(&mut self, x: Tensor![2]) -> Tensor![2] {
            self.sums.overlap_add(self.samples.extend(x))
        }
    }

    pub struct Counters {
        one: Buffer![2],
        several: [Buffer![2]; 2],
    }

    fn grown(counter: Tensor, by: f32) -> Tensor {
        counter.assign(counter + by);
        counter
    }

    impl Counters {
        pub fn step(&mut self) -> Tensor![4, 2] {
            let (before, after) = (self.one, grown(self.one, 1.0));
            let own = self.one;
            own[1].assign(10.0 * own[0]);
            for (counter, by) in self.several.zip([2.0, 3.0]) {
                counter.assign(counter + by);
            }
            let all = self.several.map(|counter| counter);
            all[0].assign(all[0] + all[1]);
            stack([before, after, own, all[0]])
        }
    }
}

#[test]
fn frames_of_any_lengths_give_the_result_of_the_whole_signal() -> Result<()> {
    let (target, x) = (device(), random(1, 8 * net::LENGTH));
    let (mut model, mut ws) = (net::Chain::init(&target, 0)?, Workspace::new(&target)?);
    let whole = model.whole(&mut Workspace::new(&target)?, &x)?.to_vec()?;
    for ends in [&[0, 2, 4, 16, 18, 24][..], &[0, 12, 24]] {
        let mut streamed = Vec::new();
        for &[start, end] in ends.array_windows() {
            let frame = Vec::from_iter(x.chunks(net::LENGTH).flat_map(|row| &row[start..end]).copied());
            streamed.extend(model.step(&mut ws, &frame)?.to_vec()?);
        }
        assert_close(&streamed, &whole, 1e-5, "the frames");
        model.reset()?;
    }
    assert_eq!(
        model.keys()[..5],
        ["first.weight", "first.bias", "pointwise.weight", "pointwise.bias", "gru.weight_ih_l0"]
    );
    Ok(())
}

#[test]
fn three_overlapping_windows_add_up_to_the_signal_delayed() -> Result<()> {
    let target = device();
    let (mut model, mut ws, mut sums) = (net::Windows::init(&target, 0)?, Workspace::new(&target)?, Vec::new());
    for frame in [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]] {
        sums.extend(model.step(&mut ws, &frame)?.to_vec()?);
    }
    assert_eq!(sums, [0.0, 0.0, 0.0, 0.0, 3.0, 6.0, 9.0, 12.0]);
    Ok(())
}

#[test]
fn a_variable_that_holds_a_buffer_writes_it_and_then_has_the_new_contents() -> Result<()> {
    let target = device();
    let (mut model, mut ws) = (net::Counters::init(&target, 0)?, Workspace::new(&target)?);
    assert_eq!(model.step(&mut ws)?.to_vec()?, [0.0, 0.0, 1.0, 1.0, 1.0, 10.0, 5.0, 5.0]);
    assert_eq!(model.step(&mut ws)?.to_vec()?, [1.0, 10.0, 2.0, 11.0, 2.0, 20.0, 13.0, 13.0]);
    assert_eq!(model.get("several.1")?, [6.0, 6.0]);
    Ok(())
}
