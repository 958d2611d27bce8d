//! Finds a call's bounded dimensions from its arguments, and checks every size against them.

use super::solve::solve;
use crate::argument::{Argument, Given};
use crate::entry::{DimInfo, EntryInfo, Extent, TensorInfo};
use crate::error::{Error, Result, error, fail};
use alloc::string::String;
use alloc::vec::Vec;

/// Arguments with shapes give their dimensions first. Then each slice may give one more.
#[doc(hidden)]
#[inline(always)]
pub fn bind<const DIMS: usize>(entry: &EntryInfo, arguments: &[Argument]) -> Result<[usize; DIMS]> {
    let mut dims = [1; DIMS];
    if DIMS > 0 {
        find_dims(entry, arguments, &mut dims)?;
    }
    for (info, argument) in entry.inputs.iter().zip(arguments) {
        let fits = match &argument.given {
            Given::Length(length) => info.elements(&dims) == *length,
            Given::Shape(shape) => info.sizes.iter().zip(shape).all(|(extent, &size)| extent.size(&dims) == size),
        };
        if !fits {
            return Err(mismatch(entry, info, &argument.given, &dims));
        }
    }
    match entry.requirements.iter().find(|requirement| (requirement.excess)(&dims) > 0) {
        Some(broken) => {
            fail!(Shape, "`{}` cannot run with {}: {}", entry.name, listed(entry, u64::MAX, &dims), broken.rule)
        }
        None => Ok(dims),
    }
}

/// Every dimension that it sets is within its bound.
fn find_dims(entry: &EntryInfo, arguments: &[Argument], dims: &mut [usize]) -> Result<()> {
    let mut known = 0u64;
    for (info, argument) in entry.inputs.iter().zip(arguments) {
        let Given::Shape(shape) = &argument.given else { continue };
        for (extent, &size) in info.sizes.iter().zip(shape) {
            if let Extent::Scaled { dim, scale, offset } = *extent
                && known & 1 << dim == 0
            {
                let scaled = size.checked_add_signed(-offset).filter(|scaled| scaled % scale as usize == 0);
                let value = scaled
                    .map(|scaled| scaled / scale as usize)
                    .filter(|value| (1..=entry.dims[dim].bound).contains(value));
                dims[dim] = value.ok_or_else(|| unfit(entry, info, &argument.given, dim))?;
                known |= 1 << dim;
            }
        }
    }
    loop {
        let slices = entry.inputs.iter().zip(arguments).filter_map(|(info, argument)| match argument.given {
            Given::Length(length) => Some((info, length, info.dims & !known)),
            Given::Shape(_) => None,
        });
        let Some((info, length, unknown)) =
            slices.filter(|slice| slice.2 != 0).min_by_key(|slice| slice.2.count_ones())
        else {
            return Ok(());
        };
        if unknown.count_ones() > 1 {
            let TensorInfo { name, declared, .. } = info;
            fail!(
                Shape,
                "the length of `{name}` cannot fix several sizes of {declared}; pass `View::from_slice({name}, [..])?`"
            );
        }
        let dim = unknown.trailing_zeros() as usize;
        if !solve(info, length, dim, entry.dims[dim].bound, dims) {
            return Err(unfit(entry, info, &Given::Length(length), dim));
        }
        known |= unknown;
    }
}

#[cold]
fn unfit(entry: &EntryInfo, info: &TensorInfo, given: &Given, dim: usize) -> Error {
    let (TensorInfo { name, declared, .. }, DimInfo { name: dim, bound }) = (info, &entry.dims[dim]);
    error!(
        Shape,
        "`{name}` has {}, which does not fit {declared} for any {dim} from 1 to {bound}",
        described(info, given)
    )
}

#[cold]
fn mismatch(entry: &EntryInfo, info: &TensorInfo, given: &Given, dims: &[usize]) -> Error {
    let TensorInfo { name, declared, .. } = info;
    let sizes = || if info.dims == 0 { String::new() } else { format!(" with {}", listed(entry, info.dims, dims)) };
    let length = || match given {
        Given::Length(_) => format!(", which is {} elements", info.elements(dims)),
        Given::Shape(_) => String::new(),
    };
    error!(Shape, "`{name}` has {}, but it must have shape {declared}{}{}", described(info, given), sizes(), length())
}

fn described(info: &TensorInfo, given: &Given) -> String {
    match given {
        Given::Length(length) => format!("{length} elements"),
        Given::Shape(shape) => format!("shape {:?}", &shape[..info.sizes.len()]),
    }
}

fn listed(entry: &EntryInfo, chosen: u64, dims: &[usize]) -> String {
    let chosen = entry.dims.iter().zip(dims).enumerate().filter(|(index, _)| chosen & 1 << index != 0);
    chosen.map(|(_, (dim, value))| format!("{} = {value}", dim.name)).collect::<Vec<_>>().join(", ")
}
