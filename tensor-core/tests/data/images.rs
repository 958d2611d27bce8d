use crate::{all, failure, from_bytes};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Pixel, Rgb, Rgba};
use std::io::Cursor;
use tempfile::TempDir;
use tensor_core::Result;
use tensor_core::data::{Dataset, ImageFolder, MaskFolder, Transform};

const WIDTH: u32 = 24;
const HEIGHT: u32 = 16;
const WHOLE: Transform = Transform::resize([HEIGHT as usize, WIDTH as usize]);

/// Every picture here is a rectangle on a background.
fn is_inside(x: u32, y: u32) -> bool {
    (3..13).contains(&x) && (2..11).contains(&y)
}

fn plane(outside: u8, inside: u8) -> Vec<u8> {
    drawn(Luma([outside]), Luma([inside])).into_bytes()
}

fn drawn<P: Pixel>(outside: P, inside: P) -> DynamicImage
where
    DynamicImage: From<ImageBuffer<P, Vec<P::Subpixel>>>,
{
    ImageBuffer::from_fn(WIDTH, HEIGHT, |x, y| if is_inside(x, y) { inside } else { outside }).into()
}

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn png(image: impl Into<DynamicImage>) -> Vec<u8> {
    encoded(image, ImageFormat::Png)
}

fn grey(outside: u8, inside: u8) -> Vec<u8> {
    png(drawn(Luma([outside]), Luma([inside])))
}

fn with_palette(palette: &[u8], indices: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette);
    encoder.write_header().unwrap().write_image_data(indices).unwrap();
    file
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

fn pixels(transform: Transform, file: &[u8]) -> Result<Vec<u8>, String> {
    from_bytes(file, |path| transform.read(path))
}

/// All of the folders `images` and `masks`, or the error with short paths.
fn pairs(transform: Transform, files: &[(&str, &[u8])]) -> Result<(Vec<u8>, Vec<u8>), String> {
    let folder = folder_with(files);
    let dataset = MaskFolder::open(folder.path().join("images"), folder.path().join("masks"), transform);
    let root = format!("{}/", folder.path().display());
    dataset.and_then(|dataset| all(&dataset)).map_err(|error| error.to_string().replace(&root, ""))
}

fn mask(file: &[u8]) -> Result<Vec<u8>, String> {
    pairs(WHOLE, &[("images/a.png", &grey(0, 0)), ("masks/a.png", file)]).map(|(_, mask)| mask)
}

#[test]
fn every_colour_type_gives_the_same_pixels() {
    let plain = drawn(Luma([40u8]), Luma([200]));
    let files = [
        png(plain.clone()),
        png(plain.to_luma_alpha8()),
        png(plain.to_rgb8()),
        png(plain.to_luma16()),
        png(plain.to_rgba16()),
        png(drawn(Rgba([40u8, 40, 40, 0]), Rgba([200, 200, 200, 90]))),
        with_palette(&[200, 200, 200, 40, 40, 40], &plane(1, 0)),
        encoded(plain.clone(), ImageFormat::Bmp),
        encoded(plain.to_rgba8(), ImageFormat::Gif),
    ];
    for (number, file) in files.iter().enumerate() {
        assert_eq!(pixels(WHOLE, file).unwrap(), plane(40, 200).repeat(3), "file {number}");
        assert_eq!(pixels(WHOLE.grayscale(), file).unwrap(), plane(40, 200), "file {number}");
    }
}

#[test]
fn channels_come_first() {
    let file = png(drawn(Rgb([255u8, 0, 0]), Rgb([10, 200, 30])));
    assert_eq!(pixels(WHOLE, &file).unwrap(), [plane(255, 10), plane(0, 200), plane(0, 30)].concat());
    assert_eq!(pixels(WHOLE.grayscale(), &file).unwrap(), plane(76, 124));
}

#[test]
fn a_photo_is_turned_as_its_exif_says() {
    let (mut file, sideways) = (Vec::new(), drawn(Luma([40u8]), Luma([200])).rotate270());
    let mut encoder = JpegEncoder::new_with_quality(&mut file, 100);
    // One tag: the orientation 6, a quarter turn clockwise.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".into()).unwrap();
    sideways.write_with_encoder(encoder).unwrap();
    file.extend(b"what a phone appends");
    let (got, expected) = (pixels(WHOLE, &file).unwrap(), plane(40, 200).repeat(3));
    assert_eq!(got.iter().zip(&expected).filter(|(got, expected)| got.abs_diff(**expected) <= 2).count(), got.len());
}

#[test]
fn images_are_stretched_or_cropped() {
    let ramp = png(GrayImage::from_fn(8, 4, |x, y| Luma([(10 * y + x) as u8])));
    let square = Transform::resize([2, 2]).grayscale();
    assert_eq!(pixels(square.center_crop(0.5), &ramp).unwrap(), [13, 14, 23, 24]);
    let halves = png(GrayImage::from_fn(8, 4, |x, _| Luma([if x < 4 { 0 } else { 140 }])));
    assert_eq!(pixels(square, &halves).unwrap(), [20, 120, 20, 120]);
    assert_eq!(pairs(square, &[("images/a.png", &ramp), ("masks/a.png", &halves)]).unwrap().1, [0, 1, 0, 1]);

    assert!(failure(Transform::resize([0, 2]).read("a.png")).starts_with("OutOfRange: cannot resize to [0, 2]"));
    assert!(failure(square.center_crop(224.0).read("a.png")).ends_with("at most 1, not 224"));
}

#[test]
fn every_way_to_save_a_mask_gives_the_same() {
    let (clear, white) = (Rgba([255u8, 255, 255, 0]), drawn(Luma([0u8]), Luma([255])));
    let files = [
        grey(0, 1),
        grey(0, 255),
        png(drawn(Luma([0u16]), Luma([1]))),
        png(drawn(Luma([0u16]), Luma([255]))),
        png(white.to_luma16()),
        png(white.to_rgba8()),
        png(drawn(Rgb([0u8; 3]), Rgb([0, 0, 1]))),
        png(drawn(clear, Rgba([255; 4]))),
        png(drawn(clear, Rgba([0, 0, 0, 255]))),
        with_palette(&[0, 0, 0, 128, 0, 0], &plane(0, 1)),
        with_palette(&[255, 255, 255, 0, 0, 0], &plane(1, 0)),
        png(white.blur(0.5)),
        encoded(white, ImageFormat::Jpeg),
    ];
    for (number, file) in files.iter().enumerate() {
        assert_eq!(mask(file).unwrap(), plane(0, 1), "file {number}");
    }
    assert_eq!(mask(&png(drawn(Rgba([0u8, 0, 0, 255]), Rgba([0, 0, 0, 255])))).unwrap(), plane(0, 0));
    assert_eq!(mask(&grey(1, 1)).unwrap(), plane(1, 1));
}

#[test]
fn a_mask_of_several_classes_is_refused() {
    for (low, high) in [(1, 2), (1, 255), (128, 255)] {
        let cause = format!("it has areas of both {low} and {high}, but a mask has only 0 and one other value");
        assert_eq!(mask(&grey(low, high)).unwrap_err(), format!("cannot read masks/a.png: {cause}"));
    }
}

#[test]
fn images_find_their_masks_among_stray_files() {
    let files: [(&str, &[u8]); _] = [
        ("images/b.v2.JPG", &grey(2, 2)),
        ("images/a.PNG", &grey(1, 1)),
        ("images/c/a.png", &grey(3, 3)),
        ("images/._a.PNG", b"resource fork"),
        ("images/Thumbs.db", b"thumbnails"),
        ("images/.ipynb_checkpoints/a-checkpoint.png", &grey(9, 9)),
        ("masks/a.png", &grey(0, 1)),
        ("masks/b.v2_mask.Png", &grey(1, 0)),
        ("masks/c/a.png", &grey(0, 0)),
        ("masks/a.json", b"{}"),
        ("masks/unused.png", &grey(0, 0)),
    ];
    let (images, masks) = pairs(WHOLE.grayscale(), &files).unwrap();
    assert_eq!(images, [plane(1, 1), plane(2, 2), plane(3, 3)].concat());
    assert_eq!(masks, [plane(0, 1), plane(1, 0), plane(0, 0)].concat());
}

#[test]
fn a_bad_pair_is_named() {
    let (file, small) = (&grey(0, 1)[..], &png(GrayImage::new(3, 2))[..]);
    let error = |masks: &[(&str, &[u8])]| pairs(WHOLE, &[&[("images/a.png", file)], masks].concat()).unwrap_err();
    assert_eq!(error(&[("masks/b.png", file)]), "images/a.png has no mask in masks");
    assert_eq!(error(&[("masks/a.png", small)]), "masks/a.png is 3×2, but its image images/a.png is 24×16");
    assert_eq!(error(&[("masks/a.png", b"")]), "cannot read masks/a.png: it is not an image");
    assert_eq!(error(&[("masks/a.txt", file)]), "there are no images in masks");
    assert_eq!(
        error(&[("masks/a.png", file), ("masks/a_mask.gif", file)]),
        "images/a.png has two masks: masks/a.png and masks/a_mask.gif"
    );
    assert!(error(&[]).starts_with("cannot read masks: "));
    assert!(failure(MaskFolder::open("all", "all/", WHOLE)).contains("need a folder each"));
}

#[test]
fn a_truncated_or_lying_image_is_an_error() {
    let noise = GrayImage::from_fn(64, 64, |x, y| Luma([(x * x * 7 + y * y * y) as u8]));
    let noise = DynamicImage::from(noise).into_rgb8();
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp, ImageFormat::Gif] {
        let file = encoded(noise.clone(), format);
        for tenths in 0..10 {
            assert!(pixels(WHOLE, &file[..file.len() * tenths / 10]).is_err(), "{tenths} tenths of a {format:?}");
        }
    }
    let mut file = encoded(noise, ImageFormat::Jpeg);
    let size = file.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap() + 5;
    file[size..size + 4].copy_from_slice(&[1, 0, 1, 0]);
    assert!(pixels(WHOLE, &file).unwrap_err().starts_with("it is a damaged JPEG file"));
    file[size..size + 4].fill(0xf0);
    assert!(pixels(WHOLE, &file).unwrap_err().starts_with("it claims to be 61680×61680 pixels"));
}

#[test]
fn sub_folders_are_classes() -> Result<()> {
    let folder = folder_with(&[
        ("dog/1.png", &grey(3, 3)),
        ("cat/young/2.BMP", &grey(2, 2)),
        ("cat/1.png", &grey(1, 1)),
        ("cat/notes.txt", b"cats"),
        ("cover.png", &grey(9, 9)),
        ("__MACOSX/cat/._1.png", b"resource fork"),
        (".git/logo.png", &grey(9, 9)),
    ]);
    let dataset = ImageFolder::open(&folder, Transform::resize([1, 1]))?;
    assert_eq!(dataset.classes(), ["cat", "dog"]);
    assert_eq!(dataset.shapes(), [vec![3, 1, 1], vec![]]);
    assert_eq!(all(&dataset)?, (vec![1, 1, 1, 2, 2, 2, 3, 3, 3], vec![0, 0, 1]));

    assert!(failure(ImageFolder::open(folder.path().join("dog"), WHOLE)).contains("dog has no sub-folders"));
    let empty = folder.path().join("eel");
    std::fs::create_dir(&empty).unwrap();
    assert_eq!(failure(ImageFolder::open(&folder, WHOLE)), format!("Data: there are no images in {}", empty.display()));
    Ok(())
}
