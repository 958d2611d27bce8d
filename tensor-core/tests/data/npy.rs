use crate::from_bytes;
use half::f16;
use tensor_core::Element;
use tensor_core::data::{DataLoader, TensorDataset};

fn npy(descr: &str, fortran_order: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    let start = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    start.into_iter().chain(data).collect()
}

fn read<E: Element>(bytes: &[u8]) -> Result<TensorDataset<E>, String> {
    from_bytes(bytes, TensorDataset::read_npy)
}

#[test]
fn types_byte_orders_and_layouts_read_alike() {
    let column_major = (0..4).flat_map(|k| (0..3).flat_map(move |j| (0..2).map(move |i| 12 * i + 4 * j + k)));
    let files = [
        npy("'|u1'", "False", "(2, 3, 4)", 0..24),
        npy("'|u1'", "True", "(2, 3, 4)", column_major.clone()),
        npy("'<i8'", "False", "(2, 3, 4)", (0..24).flat_map(i64::to_le_bytes)),
        npy("'>u2'", "False", "(2, 3, 4)", (0..24).flat_map(u16::to_be_bytes)),
        npy("'<f4'", "False", "(2, 3, 4)", (0..24u8).map(f32::from).flat_map(f32::to_le_bytes)),
        npy("'<f2'", "False", "(2, 3, 4)", (0..24u8).map(f16::from).flat_map(f16::to_le_bytes)),
        npy("'>f2'", "True", "(2, 3, 4)", column_major.clone().map(f16::from).flat_map(f16::to_be_bytes)),
        npy("'=i4'", "False", "(2L, 3L, 4L)", (0..24).flat_map(i32::to_ne_bytes)),
        npy("'>f8'", "True", "(2, 3, 4)", column_major.map(f64::from).flat_map(f64::to_be_bytes)),
    ];
    for file in files {
        assert_eq!(read::<u8>(&file).unwrap(), TensorDataset::new((0..24).collect(), [2, 3, 4]).unwrap());
        assert_eq!(read::<f32>(&file).unwrap().as_slice(), (0..24u8).map(f32::from).collect::<Vec<_>>());
    }
    assert_eq!(read::<bool>(&npy("'|b1'", "False", "(3,)", [1, 0, 255])).unwrap().as_slice(), [true, false, true]);
    let halves = npy("'<f2'", "False", "(4,)", [0x0001u16, 0x3555, 0x7bff, 0xfc00].map(u16::to_le_bytes).concat());
    assert_eq!(read::<f32>(&halves).unwrap().as_slice(), [5.9604645e-8, 0.33325195, 65504.0, f32::NEG_INFINITY]);
    assert_eq!(read::<f32>(&npy("'<f4'", "True", "(0, 3)", [])).unwrap().shape(), [0, 3]);
}

#[test]
fn negative_integers_reach_a_batch_or_are_refused() {
    let values: Vec<i32> = (-20_000..20_000).chain([i32::MIN, i32::MAX]).collect();
    let file = npy("'>i8'", "False", "(40002,)", values.iter().flat_map(|&value| i64::from(value).to_be_bytes()));
    let mut loader = DataLoader::builder(read::<i32>(&file).unwrap()).batch_size(values.len()).build().unwrap();
    assert!(loader.next_batch().unwrap() == Some(&values));
    let too_low = npy("'<i8'", "False", "(1,)", (i64::from(i32::MIN) - 1).to_le_bytes());
    assert_eq!(read::<i32>(&too_low).unwrap_err(), "it holds -2147483649, which is not an i32");
}

#[test]
fn a_bad_file_is_named() {
    let error = |descr, shape, data: &[u8]| read::<u32>(&npy(descr, "False", shape, data.to_vec())).unwrap_err();
    assert_eq!(error("'<f4'", "(1,)", &0.5f32.to_le_bytes()), "it holds 0.5, which is not a u32");
    assert!(error("'|O'", "(1,)", &[0]).starts_with("its type is \"|O\", which is pickled Python objects; save "));
    assert!(error("'<U1'", "(1,)", &[0; 4]).starts_with("its type is \"<U1\", which is text; save "));
    assert_eq!(error("[('x', '|u1')]", "(1,)", &[0]), "it holds records, not plain numbers");
    assert!(error("'|u1'", "()", &[0]).starts_with("a dataset needs a first dimension"));
    assert!(error("'<i8'", "(1000000000000,)", &[0; 8]).starts_with("it has 8 bytes of data, but its shape"));
    assert!(error("'<i8'", "(4294967296, 4294967296)", &[]).ends_with("more elements than can be counted"));

    let file = npy("'|u1'", "False", "(3,)", 0..3);
    (0..file.len()).for_each(|length| assert!(read::<u8>(&file[..length]).is_err(), "{length} bytes"));
}

#[test]
fn another_kind_of_file_is_said_to_be_that() {
    let zip_of = |name: &str| [b"PK\x03\x04", &[0; 22][..], &[name.len() as u8, 0, 0, 0], name.as_bytes()].concat();
    for (file, start) in [
        (zip_of("x.npy"), "it is a NumPy .npz archive; unzip it"),
        (zip_of("model/data.pkl"), "it is a pickle from `torch.save`; "),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "it is a Git LFS pointer"),
        (vec![0, 0, 8, 1, 0, 0, 0, 0], "it is an IDX array; `TensorDataset::read_idx` reads that"),
        (b"1.0,2.0,3.0\n".into(), "it is not a .npy file"),
    ] {
        let refusal = read::<f32>(&file).unwrap_err();
        assert!(refusal.starts_with(start), "{refusal}");
    }
}

#[test]
fn a_missing_file_keeps_its_cause() {
    let error = TensorDataset::<f32>::read_npy(tempfile::tempdir().unwrap().path().join("absent.npy")).unwrap_err();
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    assert_eq!(cause.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
}
