//! Brings pages into memory ahead of a call that must not wait for them.

/// No system's pages are smaller.
const PAGE: usize = 4096;
/// A call needs less stack than this, unless it is built without optimisation.
const STACK_BYTES: usize = if cfg!(any(unix, windows)) { 64 << 10 } else { 0 };

/// One address in each page of the range.
fn pages(start: *mut u8, bytes: usize) -> impl Iterator<Item = *mut u8> {
    (0..bytes).step_by(PAGE).chain(bytes.checked_sub(1)).map(move |offset| start.wrapping_add(offset))
}

/// Changes no byte. Reading would not do, since a page of zeros is shared until it is written.
///
/// # Safety
/// The range is initialised and writable, and nothing else uses it meanwhile.
pub(super) unsafe fn touch(start: *mut u8, bytes: usize) {
    pages(start, bytes).for_each(|place| unsafe { place.write_volatile(place.read_volatile()) });
}

/// Touches this thread's stack and, on Linux, the code and constants of the program or library that has `address`.
#[inline(never)]
pub(crate) fn touch_stack_and_code(address: usize) {
    core::hint::black_box(&mut [0u8; STACK_BYTES]);
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" fn visit(
            object: *mut libc::dl_phdr_info,
            _: usize,
            address: *mut libc::c_void,
        ) -> libc::c_int {
            // SAFETY: the C library passes a loaded object with its headers, and keeps it loaded meanwhile.
            let (base, headers) = unsafe {
                (
                    (*object).dlpi_addr as usize,
                    core::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()),
                )
            };
            let segments =
                headers.iter().filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0);
            // An object that lies below the address that it was linked for has a base that wraps around.
            let range = |start: usize, bytes: usize| base.wrapping_add(start)..base.wrapping_add(start) + bytes;
            let mut ranges =
                segments.map(|header| (range(header.p_vaddr as usize, header.p_filesz as usize), header.p_flags));
            let is_found = ranges.clone().any(|(range, _)| range.contains(&address.addr()));
            // Other threads may be writing a writable segment.
            while is_found && let Some((range, _)) = ranges.find(|(_, flags)| flags & libc::PF_W == 0) {
                // SAFETY: the segment is mapped, readable and constant.
                pages(core::ptr::with_exposed_provenance_mut(range.start), range.len())
                    .for_each(|place| _ = unsafe { place.read_volatile() });
            }
            is_found.into()
        }
        // SAFETY: `visit` has the signature that this asks for, and does not follow `address`.
        unsafe { libc::dl_iterate_phdr(Some(visit), core::ptr::without_provenance_mut(address)) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = address;
}
