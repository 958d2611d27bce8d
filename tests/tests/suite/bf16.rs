//! Weights that are stored in 16 bits, against the same numbers stored in 32.

use safetensors::{Dtype, SafeTensors};
use tensor_core::__private::Stored;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{Target, assert_close, device, devices, random};

#[model]
mod net {
    struct Body {
        tokens: Embedding<70, 40>,
        packed: Linear<40, 70>,
        plain: Param![40, 72],
        conv: Conv2d![8, 16, 3, padding = 1],
        probes: Param![3, 40],
        cell: GruCell<40, 40>,
    }

    pub type Full = Net<false>;
    pub type Half = Net<true>;

    pub struct Net<const HALF: bool> {
        scale: Param![40],
        #[frozen]
        #[bf16(HALF)]
        body: Body,
    }

    impl<const HALF: bool> Net<HALF> {
        /// Reads a weight in each way that the compiler tells apart. The last 40 numbers are a gradient through them all.
        pub fn run(&self, ids: Tensor![T <= 9, dtype = u32]) -> Tensor![T, 70 + 72 + 70 + 3 + 2 + 40 + 40] {
            let (body, x) = (self.body, self.body.tokens(ids) + self.scale);
            let image = (x.sum(1).reshape([T, 1, 1, 1]) + body.plain[[..8, ..64]].reshape([8, 8, 8])).tanh();
            let attended = scaled_dot_product_attention(x[None], body.probes[None], body.probes[None])[0];
            let states = scan(|h, x| (body.cell(x, h), h), zeros([1, 40]), x[[.., None]]).1;
            let parts = [
                body.packed(x),
                x.matmul(body.plain),
                linear(x, body.tokens.weight),
                body.probes.matmul(x.transpose(0, 1)).transpose(0, 1),
                body.conv(image).mean([2, 3])[[.., ..2]],
                attended + states[[.., 0]],
            ];
            let all = cat(parts, 1);
            cat([all, grad(all.square().sum(), x)], 1)
        }
    }
}

#[test]
fn results_are_those_of_the_rounded_weights() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("half.safetensors");
    net::Half::init(&device(), 1)?.save(&path)?;
    for device in devices() {
        let (half, full) = (net::Half::load(device, &path)?, net::Full::load(device, &path)?);
        let (mut half_ws, mut full_ws) = (Workspace::new(device)?, Workspace::new(device)?);
        for length in [1, 3, 9] {
            let ids = &[69, 0, 5, 16, 17, 33, 2, 2, 64][..length];
            let expected = full.run(&mut full_ws, ids)?.to_vec()?;
            half_ws.poison()?;
            assert_close(&half.run(&mut half_ws, ids)?.to_vec()?, &expected, 1e-5, "the results");
        }
    }
    Ok(())
}

#[test]
fn matrices_take_half_the_room_in_memory_and_in_files() -> Result<()> {
    let matrices = 70 * 40 + 80 * 40 + 40 * 72 + 16 * 8 * 9 + 3 * 40 + 2 * 128 * 40;
    let saved = <net::Full<Target>>::info().bytes - <net::Half<Target>>::info().bytes;
    assert!(saved.abs_diff(2 * matrices) < 64, "it saves {saved} bytes");

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("half.safetensors");
    net::Half::init(&device(), 1)?.save(&path)?;
    let bytes = std::fs::read(&path).unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let types = ["body.packed.weight", "body.packed.bias", "scale"].map(|key| file.tensor(key).unwrap().dtype());
    assert_eq!(types, [Dtype::BF16, Dtype::F32, Dtype::F32]);
    Ok(())
}

/// On a GPU, the encodings of some of these weights may differ from the CPU's.
#[test]
fn a_model_has_the_same_elements_on_every_device() -> Result<()> {
    let cpu = Cpu::with_threads(1);
    let (on_cpu, on_device) = (net::Half::init(&cpu, 1)?, net::Half::init(&device(), 1)?);
    let (uploaded, downloaded) = (on_cpu.to(&device())?, on_device.to(&cpu)?);
    for key in on_cpu.unfilled_keys() {
        let expected = on_cpu.get(key)?;
        assert!(
            [on_device.get(key)?, uploaded.get(key)?, downloaded.get(key)?].iter().all(|got| *got == expected),
            "{key}"
        );
    }
    Ok(())
}

#[test]
fn storing_rounds_to_the_nearest_as_pytorch_does() -> Result<()> {
    let cases = [
        (0x3f80_7fff, 0x3f80_0000),
        (0x3f80_8000, 0x3f80_0000),
        (0x3f80_8001, 0x3f81_0000),
        (0xbf81_8000, 0xbf82_0000),
        (0x7f7f_ffff, 0x7f80_0000),
        (0xff80_0000, 0xff80_0000),
        (0x8000_0000, 0x8000_0000),
    ];
    let mut given = random(0, 70 * 40);
    given.iter_mut().zip(cases).for_each(|(number, case)| *number = f32::from_bits(case.0));
    given[7..9].copy_from_slice(&[0x7f80_0001, 0xffff_ffff].map(f32::from_bits));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("full.safetensors");
    let (mut full, mut half) = (net::Full::init(&device(), 0)?, net::Half::init(&device(), 0)?);
    full.set("body.packed.weight", &given)?;
    half.set("body.packed.weight", &given)?;
    full.save(&path)?;
    for model in [net::Half::load(&device(), &path)?, half.to(&device())?] {
        let stored = model.get("body.packed.weight")?;
        assert!(stored.iter().zip(cases).all(|(number, case)| number.to_bits() == case.1), "{:?}", &stored[..7]);
        assert!(stored[7].is_nan() && stored[8].is_nan());
        assert!(stored.iter().zip(&given).skip(9).all(|(a, b)| (a - b).abs() <= b.abs() / 256.0));
    }
    Ok(())
}
