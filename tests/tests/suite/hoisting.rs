//! A `scan` whose products move out of the loop, against the same turns written with `for`.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, devices, random};

#[model]
mod net {
    const TURNS: usize = 3;

    pub struct Net {
        first: Linear<5, 7>,
        second: Param![7, 16],
        state: Param![16, 16],
        packed: Linear<16, 16>,
    }

    impl Net {
        fn turn(&self, h: Tensor, x: Tensor) -> Tensor {
            let given = (self.first(x.transpose(0, 1)).tanh() * x.size(0) as f32).matmul(self.second);
            self.packed((h.matmul(self.state) + given).tanh())
        }

        /// The result, its gradients, and a gradient of one of those.
        fn report(&self, xs: Tensor, last: Tensor) -> Tensor {
            let loss = last.square().sum();
            let slopes =
                [xs, self.first.weight, self.second, self.state, self.packed.weight].map(|own| grad(loss, own));
            let curve = grad(slopes[0].square().sum(), self.state);
            let weights = cat([slopes[1], slopes[2], slopes[3], slopes[4], curve].map(|own| own.flatten()), 0);
            cat([last.flatten(), slopes[0].flatten(), weights], 0)
        }

        pub fn both(&self, xs: Tensor![TURNS, 5, B <= 6]) -> Tensor![2, 31 * B + 35 + 112 + 3 * 256] {
            let mut unrolled = zeros([B, 16]);
            for turn in 0..TURNS {
                unrolled = self.turn(unrolled, xs[TURNS - 1 - turn]);
            }
            let looped = scan(|h, x| (self.turn(h, x), ()), zeros([B, 16]), xs, reverse = true).0;
            stack([self.report(xs, looped), self.report(xs, unrolled)], 0)
        }
    }
}

#[test]
fn results_and_two_orders_of_gradients_are_those_of_the_unrolled_loop() -> Result<()> {
    for device in devices() {
        let (model, mut ws) = (net::Net::init(device, 0)?, Workspace::new(device)?);
        let plan = ws.plan().to_string();
        assert!(
            plan.contains(": matmul [3 * B, 16] over 7") && !plan.contains("times matmul [B, 16] over 7"),
            "{plan}"
        );
        for batch in [1, 6] {
            ws.poison()?;
            let both = model.both(&mut ws, &random(1, 3 * 5 * batch))?.to_vec()?;
            let (looped, unrolled) = both.split_at(both.len() / 2);
            assert_close(looped, unrolled, 1e-5, "the loop's report");
        }
    }
    Ok(())
}
