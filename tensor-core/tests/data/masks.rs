use crate::failure;
use crate::pictures::*;
use image::codecs::bmp::BmpEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, GrayImage, ImageFormat, Luma, Rgb, RgbImage, Rgba};
use std::error::Error;
use std::io;
use std::ops::Range;
use tensor_core::data::{Dataset, MaskFolder, Transform};

const BLACK: [u8; 3] = [0; 3];
const GREY: [u8; 3] = [128; 3];
const WHITE: [u8; 3] = [255; 3];
const RED: [u8; 3] = [255, 0, 0];

#[test]
fn every_way_to_save_a_mask_gives_the_same() {
    let (clear, white) = (Rgba([255u8, 255, 255, 0]), drawn(Luma([0u8]), Luma([255])));
    let red = drawn(Rgb([0u8; 3]), Rgb([128, 0, 0]));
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
        with_palette(&[0, 0, 0, 255, 255, 255], &plane(0, 1)),
        encoded(white.clone(), ImageFormat::Bmp),
        encoded(white.to_rgba8(), ImageFormat::Gif),
        encoded(white.blur(0.5), ImageFormat::Bmp),
        png(red.blur(0.5)),
        encoded(red, ImageFormat::Jpeg),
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

/// A PNG, a GIF and a BMP file with the same palette and indices.
fn in_each_palette_format(palette: &[[u8; 3]], indices: &[u8]) -> [Vec<u8>; 3] {
    let (mut gif, mut bmp, (width, height)) = (Vec::new(), Vec::new(), (WIDTH as u16, HEIGHT as u16));
    let frame = gif::Frame::from_indexed_pixels(width, height, indices, None);
    gif::Encoder::new(&mut gif, width, height, palette.as_flattened()).unwrap().write_frame(&frame).unwrap();
    let kind = ExtendedColorType::L8;
    BmpEncoder::new(&mut bmp).encode_with_palette(indices, WIDTH, HEIGHT, kind, Some(palette)).unwrap();
    [with_palette(palette.as_flattened(), indices), gif, bmp]
}

/// The rectangle of every picture as class 1, and class 2 in these columns.
fn with_second_class(columns: Range<usize>) -> Vec<u8> {
    let mut classes = plane(0, 1);
    classes.chunks_mut(WIDTH as usize).for_each(|row| row[columns.clone()].fill(2));
    classes
}

#[track_caller]
fn assert_several_classes(file: &[u8]) {
    let refusal = mask(file).unwrap_err();
    assert!(refusal.ends_with("but a mask has only 0 and one other value"), "{refusal}");
}

#[test]
fn a_palettes_index_is_the_class() {
    for palette in [[WHITE, BLACK], [WHITE, RED], [BLACK, BLACK]] {
        for file in in_each_palette_format(&palette, &plane(0, 1)) {
            assert_eq!(mask(&file).unwrap(), plane(0, 1), "{palette:?}");
        }
    }
    for palette in [[BLACK, [128, 0, 0], [0, 128, 0]], [BLACK, GREY, WHITE], [BLACK, RED, RED], [WHITE, RED, BLACK]] {
        for columns in [20..21, 16..24] {
            let files = in_each_palette_format(&palette, &with_second_class(columns));
            files.iter().for_each(|file| assert_several_classes(file));
        }
    }
}

#[test]
fn packed_and_transparent_indices_are_read() {
    let one_bit = |indices: Vec<u8>, alphas: &[u8]| {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, WIDTH, HEIGHT);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_depth(png::BitDepth::One);
        encoder.set_palette([WHITE, BLACK].concat());
        encoder.set_trns(alphas);
        let packed: Vec<u8> = indices.chunks(8).map(|bits| bits.iter().fold(0, |byte, bit| byte << 1 | bit)).collect();
        encoder.write_header().unwrap().write_image_data(&packed).unwrap();
        mask(&file).unwrap()
    };
    assert_eq!(one_bit(plane(0, 1), &[255, 255]), plane(0, 1));
    assert_eq!(one_bit(plane(0, 1), &[0, 255]), plane(0, 1));
    assert_eq!(one_bit(plane(1, 0), &[255, 0]), plane(0, 1));
}

#[test]
fn a_second_class_is_found_by_its_colour_or_however_thin() {
    let painted = |colours: [[u8; 3]; 3], columns| {
        let pixels = with_second_class(columns).into_iter().flat_map(|class| colours[usize::from(class)]);
        RgbImage::from_raw(WIDTH, HEIGHT, pixels.collect()).unwrap()
    };
    for colours in [[WHITE, RED, RED], [BLACK, RED, [0, 255, 0]], [BLACK, WHITE, GREY]] {
        for format in [ImageFormat::Png, ImageFormat::Jpeg] {
            assert_several_classes(&encoded(painted(colours, 16..24), format));
        }
    }
    // The first of these lines touches the rectangle, as a soft edge would.
    for columns in [13..14, 20..22] {
        for colours in [[BLACK, WHITE, [1; 3]], [BLACK, WHITE, [200; 3]], [BLACK, RED, [255, 100, 0]]] {
            assert_several_classes(&png(painted(colours, columns.clone())));
        }
    }
    for lines in [[1, 2], [150, 200]] {
        let mut levels = plane(0, 255);
        levels.chunks_mut(WIDTH as usize).for_each(|row| [row[17], row[21]] = lines);
        assert_several_classes(&png(GrayImage::from_raw(WIDTH, HEIGHT, levels).unwrap()));
    }
}

#[test]
fn a_lossless_mask_may_have_a_jpegs_noise() {
    let mut speckled = drawn(Luma([0u8]), Luma([255])).into_luma8();
    speckled.put_pixel(5, 5, Luma([254]));
    assert_eq!(mask(&png(speckled)).unwrap(), plane(0, 1));
    for quality in [75, 95, 100] {
        let mut file = Vec::new();
        drawn(Luma([0u8]), Luma([255])).write_with_encoder(JpegEncoder::new_with_quality(&mut file, quality)).unwrap();
        assert_eq!(mask(&png(image::load_from_memory(&file).unwrap())).unwrap(), plane(0, 1), "{quality}");
    }
}

#[test]
fn a_thin_or_soft_stroke_on_white_is_refused() {
    for colour in [RED, [0, 160, 0], [160; 3]] {
        let stroke = RgbImage::from_fn(WIDTH, HEIGHT, |x, _| Rgb(if (9..11).contains(&x) { colour } else { WHITE }));
        assert_several_classes(&encoded(stroke.clone(), ImageFormat::Jpeg));
        assert_several_classes(&png(image::imageops::blur(&stroke, 0.7)));
    }
    let mut indices = plane(0, 1);
    indices.chunks_mut(WIDTH as usize).skip(2).take(9).for_each(|row| [row[13], row[14]] = [2, 3]);
    for file in in_each_palette_format(&[WHITE, BLACK, [80; 3], [170; 3]], &indices) {
        assert_several_classes(&file);
    }
    // A quantizer gives white on black the same palette.
    indices.iter_mut().for_each(|index| *index = [1, 0, 3, 2][usize::from(*index)]);
    let expected: Vec<u8> = indices.iter().map(|index| u8::from([0, 3].contains(index))).collect();
    for file in in_each_palette_format(&[WHITE, BLACK, [80; 3], [170; 3]], &indices) {
        assert_eq!(mask(&file).unwrap(), expected);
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
    let missing = MaskFolder::open("no images", "no masks", WHOLE).err().unwrap();
    let cause = missing.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
    assert!(failure(MaskFolder::open("all", "all/", WHOLE)).contains("need a folder each"));
}

#[test]
fn classes_are_read_as_they_are_and_never_blended() {
    let read = |file: &[u8], transform, classes: fn(MaskFolder) -> MaskFolder| {
        let folder = folder_with(&[("images/a.png", &grey(0, 0)), ("masks/a.png", file)]);
        let dataset =
            classes(MaskFolder::open(folder.path().join("images"), folder.path().join("masks"), transform).unwrap());
        let mut batch = Default::default();
        assert_eq!(dataset.shapes()[1].len(), 2);
        dataset.read(0, &mut batch).map(|()| batch.1).map_err(|error| error.to_string())
    };
    let numbered = |folder: MaskFolder| folder.with_classes(4, Some(255));
    let colored = |folder: MaskFolder| folder.with_colors([(RED, 3), (WHITE, 1)]);
    let painted = png(drawn(Rgb(WHITE), Rgb(RED)));
    for file in [grey(1, 3), png(drawn(Luma([1u16]), Luma([3]))), with_palette(&[9; 12], &plane(1, 3))] {
        assert_eq!(read(&file, WHOLE, numbered), Ok(plane(1, 3)));
    }
    assert_eq!(read(&painted, WHOLE, colored), Ok(plane(1, 3)));
    let small = read(&grey(1, 255), Transform::resize([5, 7]), numbered).unwrap();
    assert_eq!((small.len(), std::collections::BTreeSet::from_iter(small)), (35, [1, 255].into()));
    for (outcome, cause) in [
        (read(&grey(1, 4), WHOLE, numbered), "it has the value 4, but there are 4 classes"),
        (read(&painted, WHOLE, numbered), "list the classes' colours with `with_colors`"),
        (read(&grey(0, 255), WHOLE, colored), "it has the colour [0, 0, 0]"),
        (read(&encoded(drawn(Luma([0u8]), Luma([1])), ImageFormat::Jpeg), WHOLE, numbered), "JPEG changes values"),
    ] {
        assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{outcome:?}");
    }
}
