use super::*;
use image::{GrayImage, Rgb, RgbImage};
use std::ops::Range;
use std::path::Path;

fn unet(out: &Path, arguments: &[&str]) -> Result<f64> {
    run(&Options::parse_from([&["unet", "--out", out.to_str().unwrap()], arguments].concat()))?.context("no score")
}

fn folder_of(scenes: Range<usize>) -> Result<tempfile::TempDir> {
    let (folder, side) = (tempfile::tempdir()?, SIDE as u32);
    ["images", "masks"].iter().try_for_each(|name| std::fs::create_dir(folder.path().join(name)))?;
    for index in scenes {
        let mut pair = Pairs::default();
        Scenes(SCENES).read(index, &mut pair)?;
        let pixel = |x, y| Rgb([0, 1, 2].map(|channel| pair.0[((channel * side + y) * side + x) as usize]));
        RgbImage::from_fn(side, side, pixel).save(folder.path().join(format!("images/{index}.png")))?;
        GrayImage::from_raw(side, side, pair.1).unwrap().save(folder.path().join(format!("masks/{index}.png")))?;
    }
    Ok(folder)
}

#[test]
#[ignore = "trains for most of a minute"]
fn held_out_scenes_are_segmented() -> Result<()> {
    let dice = unet(tempfile::tempdir()?.path(), &[])?;
    assert!(dice >= 0.9, "{dice}");
    Ok(())
}

#[test]
fn a_run_resumed_on_two_folders_ends_as_an_unbroken_run_on_one() -> Result<()> {
    let folders = [folder_of(10..23)?, folder_of(10..15)?, folder_of(15..23)?];
    let [all, first, second] = folders.each_ref().map(|folder| folder.path().to_str().unwrap());
    let (unbroken, resumed) = (tempfile::tempdir()?, tempfile::tempdir()?);
    unet(unbroken.path(), &[all, "--epochs=2"])?;

    let error = unet(resumed.path(), &[first, second, "--resume"]).unwrap_err();
    assert!(format!("{error:#}").starts_with("cannot resume: cannot read "));
    // An epoch has three batches, so this stops within the first.
    unet(resumed.path(), &[first, second, "--epochs=2", "--stop-at=1"])?;
    let mut step = 0usize;
    checkpoint::restore(resumed.path().join("run.safetensors"), &mut [("step", &mut step)])?;
    assert_eq!(step, 1);
    unet(resumed.path(), &[first, second, "--epochs=2", "--resume"])?;

    for file in ["run.safetensors", "model.safetensors", "predictions.png"] {
        assert!(std::fs::read(unbroken.path().join(file))? == std::fs::read(resumed.path().join(file))?, "{file}");
    }
    Ok(())
}
