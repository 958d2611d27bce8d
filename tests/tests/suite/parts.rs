//! Writes into a part of a buffer.

use crate::failure;
use tensor_compiler::target::{CPU, CUDA};
use tensor_compiler::{Options, compile_with};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{device, graph, model_with_source};

model_with_source! {
    mod net {
        pub struct Tables {
            rows: Buffer![1000, 3, 4],
            flags: Buffer![1000, dtype = bool],
            bytes: Buffer![1000, 2, dtype = u8],
        }

        impl Tables {
            /// Gives the rows' old contents, and a sum of the new ones.
            pub fn swap(&mut self, at: Tensor![T <= 4, dtype = u32], new: Tensor![T, 3, 4]) -> (Tensor![T, 3, 4], f32) {
                let old = self.rows.index_select(0, at);
                self.rows.assign(self.rows.index_copy(0, at, new));
                self.rows.assign(self.rows.index_add(0, at, old, alpha = 2));
                self.flags.assign(self.flags.scatter(0, at, true));
                (old + self.rows.index_select(0, at) * 0.0, self.rows.index_select(0, at).sum())
            }

            pub fn by_views(&mut self, x: Tensor![T <= 4]) {
                self.rows[[1, 2, ..T]].assign(x);
                self.rows[3..5].assign(self.rows[1..3] + 1.0);
                self.rows.transpose(0, 2)[[0, 0, (-4..).step_by(2)]].assign(7.0);
                self.bytes[[5..7, 1]].assign(200);
            }

            /// The check needs the new contents, and must pass before they are written.
            pub fn checked_afterwards(&mut self, x: f32) -> Tensor![1, dtype = u32] {
                self.rows[[0, 0, 1]].assign(x);
                self.rows[[0, 0]].multinomial(1)
            }
        }
    }
}

#[test]
fn a_write_into_a_part_costs_only_that_part() {
    for (entry, target) in
        ["Tables::swap", "Tables::by_views"].into_iter().flat_map(|entry| [(entry, &CPU), (entry, &CUDA)])
    {
        let plan = compile_with(&graph(SOURCE, entry), target, Options::FOR_TESTS);
        let text = format!("{plan:#}");
        assert!(plan.arena_bytes < 1000 && !text.contains("1000") && !text.contains("12000"), "{text}");
    }
}

#[test]
fn readers_see_the_contents_of_their_own_line() -> Result<()> {
    let target = device();
    let (mut model, mut ws) = (net::Tables::init(&target, 0)?, Workspace::new(&target)?);
    model.swap(&mut ws, &[999, 2], &[[1.0; 12], [2.0; 12]].concat())?;
    let (old, sum) = model.swap(&mut ws, &[2, 5], &[10.0; 24])?;
    assert_eq!((old.to_vec()?, sum), ([[2.0; 12], [0.0; 12]].concat(), 12.0 * 24.0));
    let (rows, flags) = (model.get("rows")?, model.get_as::<bool>("flags")?);
    assert_eq!(
        [2, 5, 6, 999].map(|row| (rows[12 * row + 11], flags[row])),
        [(14.0, true), (10.0, true), (0.0, false), (1.0, true)]
    );

    assert!(failure(model.swap(&mut ws, &[3, 1000], &[10.0; 24])).contains("`at` holds the index 1000"));
    assert_eq!((model.get("rows")?, model.get_as::<bool>("flags")?), (rows, flags));
    Ok(())
}

#[test]
fn a_view_of_a_field_can_be_assigned() -> Result<()> {
    let target = device();
    let mut model = net::Tables::init(&target, 0)?;
    model.by_views(&mut Workspace::new(&target)?, &[5.0, 6.0])?;
    let mut expected = vec![0.0; 12_000];
    expected[36..60].fill(1.0);
    for (at, value) in [(20, 5.0), (21, 6.0), (44, 6.0), (45, 7.0), (996 * 12, 7.0), (998 * 12, 7.0)] {
        expected[at] = value;
    }
    assert_eq!(model.get("rows")?, expected);
    assert_eq!(model.get_as::<u8>("bytes")?[9..16], [0, 0, 200, 0, 200, 0, 0]);
    Ok(())
}

#[test]
fn a_check_of_the_new_contents_can_still_stop_their_write() -> Result<()> {
    let target = device();
    let (mut model, mut ws) = (net::Tables::init(&target, 0)?, Workspace::new(&target)?);
    assert_eq!(model.checked_afterwards(&mut ws, 3.0)?.to_vec()?, [1]);
    assert!(failure(model.checked_afterwards(&mut ws, -1.0)).contains("not negative"));
    assert_eq!(model.get("rows")?[..3], [0.0, 3.0, 0.0]);
    Ok(())
}
