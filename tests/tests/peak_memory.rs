//! A binary of its own, so that no other test allocates meanwhile. It runs on the CPU, whose models
//! the allocator sees.

use tensor_core::prelude::*;
use tensor_tests::allocations::{Counting, peak_during};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[model]
mod net {
    pub struct Net {
        #[init(ones)]
        embedding: Param![50257, 768],
        #[init(weight = zeros)]
        tall: Linear![768, 3072, bias = false],
        wide: Linear![200_000, 16, bias = false],
    }

    pub struct Layers([Linear<1024, 1024>; 8]);

    #[int4]
    pub type Rounded = Layers;

    /// This has room for 1 GB.
    pub struct Caches([KvCache![8, 4096, 64, slots = 8]; 8]);

    impl Caches {
        pub fn read(&mut self, x: Tensor![8, 8, 64]) {
            for cache in self.0 {
                cache.attend(x, x, x, slots = arange(8));
            }
        }
    }
}

const MODEL_BYTES: usize = 4 * (50257 * 768 + 768 * 3072 + 200_000 * 16);
const SPARE_BYTES: usize = 2 << 20;

#[test]
fn tensors_pass_through_a_small_buffer() {
    let (cpu, file) = (Cpu::with_threads(1), tempfile::NamedTempFile::new().unwrap());
    let mut model = net::Net::init(&cpu, 0).unwrap();
    let starting = peak_during(|| drop(net::Net::init(&cpu, 0).unwrap()));
    let copying = peak_during(|| drop(model.to(&cpu).unwrap()));
    let ones = vec![1.0; 768 * 3072];
    let setting = peak_during(|| model.set("tall.weight", &ones).unwrap());
    let saving = peak_during(|| model.save(&file).unwrap());
    let loading = peak_during(|| drop(net::Net::load(&cpu, &file).unwrap()));
    let matching = peak_during(|| assert!(model.load_matching(&file, "").unwrap().is_empty()));
    let (with_a_model, without) = ([starting, copying, loading], [setting, saving, matching]);
    assert!(
        with_a_model.iter().all(|peak| (MODEL_BYTES..MODEL_BYTES + SPARE_BYTES).contains(peak)),
        "{with_a_model:?}"
    );
    assert!(without.iter().all(|&peak| peak < SPARE_BYTES), "{without:?}");

    net::Layers::init(&cpu, 0).unwrap().save(&file).unwrap();
    let (rounding, rounded_bytes) =
        (peak_during(|| drop(net::Rounded::load(&cpu, &file).unwrap())), 8 * 1024 * 1024 * 9 / 16);
    assert!((rounded_bytes..rounded_bytes * 13 / 10).contains(&rounding), "{rounding}");

    // Each of the 1,024 heads of keys or values takes a page. This is in the same test, since it counts the whole process.
    let resident = || memory_stats::memory_stats().unwrap().physical_mem;
    let (before, mut caches) = (resident(), net::Caches::init(&cpu, 0).unwrap());
    caches.read(&mut Workspace::new(&cpu).unwrap(), &[1.0; 8 * 8 * 64]).unwrap();
    caches.copy_slot(0, 7).unwrap();
    assert!(resident().saturating_sub(before) < 80 << 20, "{} after {before}", resident());
}
