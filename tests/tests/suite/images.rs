//! Models that are used where their image lies, and devices that take no memory from the heap.

use crate::failure;
use tensor_core::prelude::*;
use tensor_core::{Ram, Result};

#[model]
mod net {
    pub struct Net {
        is_on: Buffer![2, dtype = bool],
        #[int8]
        first: Linear<40, 20>,
        second: Linear<20, 2>,
        cache: KvCache<1, 4, 2>,
        #[transient]
        #[init(normal())]
        noise: Buffer![3],
    }

    impl Net {
        pub fn run(&self, x: Tensor![40]) -> Tensor![2] {
            self.second(self.first(x).relu())
        }

        pub fn remember(&mut self, x: Tensor![1, 1, 2]) -> Tensor![1, 1, 2] {
            self.cache.attend(x, x, x)
        }
    }

    pub struct Other(Linear<40, 20>);
}

/// A copy that starts so many bytes after a multiple of 64.
fn placed(image: &[u8], offset: usize) -> &'static [u8] {
    let room = vec![0; image.len() + 128].leak();
    let start = room.as_ptr().align_offset(64) + offset;
    room[start..][..image.len()].copy_from_slice(image);
    &room[start..][..image.len()]
}

#[test]
fn an_image_gives_the_same_results_and_a_ram_holds_exactly_its_sum() -> Result<()> {
    static RAM: Ram<{ Workspace::<net::NetRun>::BYTES + <net::Other>::BYTES }> = Ram::new();
    let (heap, cpu, x) = (Cpu::new(), Cpu::with_ram(&RAM), tensor_tests::random(0, 40));
    let mut model = net::Net::init(&heap, 0)?;
    let image = placed(&model.to_image()?, 0);
    model.remember(&mut Workspace::new(&heap)?, &[1.0, 2.0])?;
    assert!(model.to_image()? == image, "an image keeps nothing of a cache");
    let (in_place, mut ws) = (net::Net::from_image(&cpu, image)?, Workspace::new(&cpu)?);
    assert_eq!(in_place.run(&mut ws, &x)?.to_vec()?, model.run(&mut Workspace::new(&heap)?, &x)?.as_slice());
    assert_eq!((model.slot_len(0)?, in_place.slot_len(0)?), (1, 0));
    net::Other::init(&cpu, 0)?;
    assert_eq!(failure(<Tensor![1]>::zeros(&cpu)), "OutOfMemory: the `Ram` has no room for 4 more bytes");

    let mut copy = net::Net::from_image(&heap, image)?.try_clone()?;
    copy.set("second.bias", &[7.0; 2])?;
    assert_eq!(in_place.to_bytes()?, model.to_bytes()?);
    copy.reset()?;
    assert_eq!(copy.get("noise")?, model.get("noise")?);
    Ok(())
}

#[test]
fn a_wrong_image_is_refused() -> Result<()> {
    let cpu = Cpu::new();
    let mut model = net::Net::init(&cpu, 0)?;
    let (image, checkpoint) = (model.to_image()?, model.to_bytes()?);
    model.set("is_on", &[1.0, 0.0])?;
    let invalid_bool =
        Vec::from_iter(image.iter().zip(model.to_image()?).map(|(&old, new)| if old == new { old } else { 2 }));
    for (bytes, cause) in [
        (placed(&checkpoint, 0), "are not from `to_image`"),
        (placed(&image[..9], 0), "are not from `to_image`"),
        (placed(&net::Other::init(&cpu, 0)?.to_image()?, 0), "is not of `Net`"),
        (placed(&image[..image.len() - 1], 0), "cut short or damaged"),
        (placed(&invalid_bool, 0), "cut short or damaged"),
        (placed(&image, 16), "a multiple of 64 bytes"),
    ] {
        let message = failure(net::Net::from_image(&cpu, bytes));
        assert!(message.starts_with("Checkpoint: ") && message.contains(cause), "{message}");
    }
    Ok(())
}
