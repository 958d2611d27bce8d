use super::*;
use image::GrayImage;
use std::path::Path;
use tensor_examples::mnist::{self, SIDE};

/// Writes 30 of Fashion-MNIST's pictures for each of three classes.
fn write_garments(root: &Path) -> Result<()> {
    let [_, garments] = mnist::read_folder(mnist::DEBIAN_FASHION_MNIST.as_ref())?;
    let mut all = Default::default();
    (0..1000).try_for_each(|index| garments.read(index, &mut all))?;
    for (class, name) in [(1, "trouser"), (7, "sneaker"), (8, "bag")] {
        std::fs::create_dir_all(root.join(name))?;
        let pictures = all.0.chunks(SIDE * SIDE).zip(&all.1).filter(|(_, label)| **label == class);
        for (number, (pixels, _)) in pictures.take(30).enumerate() {
            let picture = GrayImage::from_raw(SIDE as u32, SIDE as u32, pixels.into()).unwrap();
            picture.save(root.join(format!("{name}/{number}.png")))?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist, and the weights: set RESNET18_WEIGHTS, or use the feature `hub`"]
fn the_head_learns_and_the_backbone_stays() -> Result<()> {
    let (images, out) = (tempfile::tempdir()?, tempfile::tempdir()?);
    write_garments(images.path())?;
    let options = Options::parse_from([Path::new("finetune"), images.path(), Path::new("--out"), out.path()]);
    let accuracy = run(&options)?;
    assert!(accuracy >= 0.9, "{accuracy}");
    assert_eq!(std::fs::read_to_string(out.path().join("classes.txt"))?, "bag\nsneaker\ntrouser\n");

    let tuned = net::Tuned::load(&Cpu::new(), out.path().join("model.safetensors"))?;
    let mut published = net::Tuned::init(&Cpu::new(), 0)?;
    published.load_matching(options.weights.path()?, "backbone")?;
    for key in ["backbone.conv1.weight", "backbone.layer4.1.bn2.bias", "backbone.layer4.1.bn2.running_var"] {
        assert!(tuned.get(key)? == published.get(key)?, "{key} changed");
    }
    Ok(())
}
