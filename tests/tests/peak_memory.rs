//! A binary of its own, so that no other test allocates meanwhile. It runs on the CPU, whose models
//! the allocator sees.

use tensor_core::prelude::*;
use tensor_tests::allocations::{Counting, peak_during};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[model]
mod net {
    pub struct Net {
        #[init(zeros)]
        embedding: Param![50257, 768],
        #[init(weight = zeros)]
        tall: Linear![768, 3072, bias = false],
        #[init(weight = zeros)]
        wide: Linear![200_000, 16, bias = false],
    }
}

const MODEL_BYTES: usize = 4 * (50257 * 768 + 768 * 3072 + 200_000 * 16);
const SPARE_BYTES: usize = 2 << 20;

#[test]
fn files_pass_through_a_small_buffer() {
    let (cpu, file) = (Cpu::with_threads(1), tempfile::NamedTempFile::new().unwrap());
    let mut model = net::Net::init(&cpu, 0).unwrap();
    let saving = peak_during(|| model.save(&file).unwrap());
    let loading = peak_during(|| drop(net::Net::load(&cpu, &file).unwrap()));
    let matching = peak_during(|| assert!(model.load_matching(&file, "").unwrap().is_empty()));
    assert!((MODEL_BYTES..MODEL_BYTES + SPARE_BYTES).contains(&loading), "{loading}");
    assert!(saving < SPARE_BYTES && matching < SPARE_BYTES, "{saving} and {matching}");
}
