use crate::from_bytes;
use flate2::{Compression, write::GzEncoder};
use std::io::Write;
use tensor_core::Element;
use tensor_core::data::TensorDataset;

fn idx(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(sizes).chain(data.iter().copied()).collect()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read<E: Element>(bytes: &[u8]) -> Result<TensorDataset<E>, String> {
    from_bytes(bytes, TensorDataset::read_idx)
}

#[test]
fn plain_and_gzipped_files_read_alike() {
    let file = idx(0x08, &[2, 1, 2], &[10, 20, 30, 255]);
    for bytes in [gzipped(&file), [gzipped(&file[..5]), gzipped(&file[5..])].concat(), file] {
        assert_eq!(read::<u8>(&bytes).unwrap(), TensorDataset::new(vec![10, 20, 30, 255], [2, 1, 2]).unwrap());
        assert_eq!(read::<u32>(&bytes).unwrap().as_slice(), [10, 20, 30, 255]);
    }
}

#[test]
fn every_number_type_is_converted() {
    let stored: [(u8, &[u8]); 5] = [
        (0x09, &(-3i8).to_be_bytes()),
        (0x0b, &(-3i16).to_be_bytes()),
        (0x0c, &(-3i32).to_be_bytes()),
        (0x0d, &(-3f32).to_be_bytes()),
        (0x0e, &(-3f64).to_be_bytes()),
    ];
    for (code, number) in stored {
        assert_eq!(read::<f32>(&idx(code, &[1], number)).unwrap().as_slice(), [-3.0]);
        assert_eq!(read::<i32>(&idx(code, &[1], number)).unwrap().as_slice(), [-3]);
        assert_eq!(read::<u32>(&idx(code, &[1], number)).unwrap_err(), "it holds -3, which is not a u32");
    }
}

#[test]
fn a_bad_file_is_named() {
    let error = |bytes: &[u8]| read::<u8>(bytes).unwrap_err();
    assert_eq!(error(b"1,2,3"), "it is not an IDX file");
    assert!(error(b"<html>").starts_with("it is a web page; "));
    assert!(error(&gzipped(b"\x93NUMPY\x01\0")).starts_with("under its gzip compression, it is one NumPy array; "));
    assert_eq!(error(&idx(8, &[2, 2], &[])[..9]), "it ends within its header");
    assert_eq!(error(&idx(8, &[1], &[1, 2])), "it has more data than the 1 bytes of its shape [1]");
    assert!(
        error(&idx(8, &[u32::MAX, 1 << 20], &[1])).starts_with("it has 1 bytes of data, but its shape [4294967295")
    );
    assert!(error(&idx(8, &[u32::MAX; 3], &[1])).ends_with("more elements than can be counted"));

    let mut file = gzipped(&idx(8, &[3], &[1, 2, 3]));
    (0..file.len()).for_each(|length| assert!(read::<u8>(&file[..length]).is_err(), "{length} bytes"));
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    assert!(error(&file).contains("checksum"));
}
