//! A child process saves, and is killed or runs out of room as it does.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use tensor_core::prelude::*;
use tensor_core::{Result, checkpoint};

const SIGKILL: i32 = 9;
const SIGXFSZ: i32 = 25;
const LENGTH: usize = 300_000;

#[model]
mod net {
    pub struct Net {
        first: Buffer![300_000],
        second: Param![2],
    }
}

/// The model, the optimizer and the counter all show the step.
fn save(path: &Path, step: u32) -> Result<()> {
    let mut model = net::Net::init(&Cpu::with_threads(1), 0)?;
    model.set("first", &vec![step as f32; LENGTH])?;
    let mut opt = Sgd::new(&model)?;
    opt.lr = step as f32;
    checkpoint::save(path, &[("model", &model), ("opt", &opt), ("step", &step)])
}

/// Checks that all parts are of one step, and gives that.
fn saved_step(path: &Path) -> Result<u32> {
    let mut model = net::Net::init(&Cpu::with_threads(1), 0)?;
    let (mut opt, mut step) = (Sgd::new(&model)?, 0u32);
    checkpoint::restore(path, &mut [("model", &mut model), ("opt", &mut opt), ("step", &mut step)])?;
    assert!(opt.lr == step as f32 && model.get("first")? == vec![step as f32; LENGTH]);
    Ok(step)
}

/// Runs the calling test again in a child, after the shell commands `limits`. There, `act_as_child` takes over.
fn spawn_saver(test: &str, limits: &str, path: &Path) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{limits} exec \"$0\" --nocapture --exact interrupted::{test}")]);
    shell.arg(std::env::current_exe().unwrap()).env("SAVE_TO", path);
    shell.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn act_as_child() {
    let Some(path) = std::env::var_os("SAVE_TO") else { return };
    // The count ends a child whose parent has failed.
    if let Err(error) = (2..2000).try_for_each(|step| save(path.as_ref(), step)) {
        eprint!("{error}");
    }
    std::process::exit(1);
}

fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path()).collect()
}

#[test]
fn a_full_disk_is_an_error_that_leaves_only_the_earlier_file() -> Result<()> {
    act_as_child();
    let (_turn, folder) = (crate::alone(), tempfile::tempdir().unwrap());
    let (test, path) = ("a_full_disk_is_an_error_that_leaves_only_the_earlier_file", folder.path().join("run"));
    save(&path, 1)?;
    for blocks in [0, 1000] {
        let output =
            spawn_saver(test, &format!("trap '' XFSZ; ulimit -f {blocks};"), &path).wait_with_output().unwrap();
        let refusal = String::from_utf8(output.stderr).unwrap();
        assert!(refusal.starts_with(&format!("cannot write {}: File too large", path.display())), "{refusal}");
        assert_eq!((saved_step(&path)?, files_in(&folder)), (1, vec![path.clone()]));
    }
    Ok(())
}

/// Past its limit of file size a process dies without running any more code, and at a known byte.
/// The temporary folder must have `O_TMPFILE`.
#[test]
fn a_death_within_the_data_leaves_only_the_earlier_file() -> Result<()> {
    act_as_child();
    let (_turn, folder) = (crate::alone(), tempfile::tempdir().unwrap());
    let (test, path) = ("a_death_within_the_data_leaves_only_the_earlier_file", folder.path().join("run"));
    save(&path, 1)?;
    assert_eq!(spawn_saver(test, "ulimit -c 0; ulimit -f 1000;", &path).wait().unwrap().signal(), Some(SIGXFSZ));
    assert_eq!((saved_step(&path)?, files_in(&folder)), (1, vec![path.clone()]));
    Ok(())
}

#[test]
fn a_kill_while_saving_leaves_all_parts_at_one_step() -> Result<()> {
    act_as_child();
    let (_turn, folder) = (crate::alone(), tempfile::tempdir().unwrap());
    let (test, path) = ("a_kill_while_saving_leaves_all_parts_at_one_step", folder.path().join("run"));
    save(&path, 1)?;
    for written in [1, 600_000, 4 * LENGTH as u64] {
        let mut child = spawn_saver(test, "", &path);
        let descriptors = format!("/proc/{}/fd", child.id());
        let is_far_enough = |open: &PathBuf| {
            fs::read_link(open).is_ok_and(|target| target.starts_with(folder.path().canonicalize().unwrap()))
                && fs::metadata(open).is_ok_and(|file| file.is_file() && file.len() >= written)
        };
        while child.try_wait().unwrap().is_none() && !files_in(&descriptors).iter().any(is_far_enough) {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(SIGKILL));
        assert!(saved_step(&path)? >= 1);
    }
    Ok(())
}
