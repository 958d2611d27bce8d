//! The names under which NVRTC is installed.

const OLDEST_MAJOR: i32 = 11;

/// NVRTC's file names for each major version that a driver accepts, newest first, and then any other worth trying.
pub fn file_names(driver_major: i32, is_windows: bool) -> Vec<String> {
    let name = |major| match (major, is_windows) {
        // From 11.2 on, all of CUDA 11 has that version's name.
        (11, true) => "nvrtc64_112_0.dll".into(),
        (11, false) => "libnvrtc.so.11.2".into(),
        (_, true) => format!("nvrtc64_{major}0_0.dll"),
        (_, false) => format!("libnvrtc.so.{major}"),
    };
    let unversioned = (!is_windows).then(|| "libnvrtc.so".into());
    // The next major version cannot be used, but finding it makes for a clearer error.
    (OLDEST_MAJOR..=driver_major).rev().map(name).chain(unversioned).chain([name(driver_major + 1)]).collect()
}
