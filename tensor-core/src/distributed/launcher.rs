//! Finds out from the environment whether a launcher started several copies of this program, and joins them.
//!
//! Copies that cannot reach each other are refused: each would train alone, and overwrite the others' checkpoint.

use super::engine::{Alone, Engine, Place};
use crate::error::{Result, fail};

/// Open MPI, the MPICH family and `srun` set these. Slurm's is last, since in an allocation it counts `mpirun`'s daemons.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Launchers that do not say how many ranks there are set these.
const RANK_VARIABLES: [&str; 2] = ["PMIX_RANK", "PMI_RANK"];

pub(super) fn join() -> Result<(Box<dyn Engine>, Place)> {
    match sign_of_other_ranks(|name| std::env::var(name).ok()) {
        Some((variable, value)) => join_launched(variable, &value),
        None => Ok((Box::new(Alone), Alone::PLACE)),
    }
}

/// The variable that shows that there may be some, and its value.
fn sign_of_other_ranks(environment: impl Fn(&str) -> Option<String>) -> Option<(&'static str, String)> {
    let first = SIZE_VARIABLES.into_iter().chain(RANK_VARIABLES).find_map(|name| Some((name, environment(name)?)));
    first.filter(|(name, value)| value != "1" || !SIZE_VARIABLES.contains(name))
}

#[cfg(feature = "mpi")]
fn join_launched(variable: &str, value: &str) -> Result<(Box<dyn Engine>, Place)> {
    let (mpi, place) = super::mpi::Mpi::join()?;
    if place.world_size == 1 && SIZE_VARIABLES.contains(&variable) {
        fail!(
            Distributed,
            "a launcher set {variable}={value}, but MPI finds no other rank; start the program with the `mpirun` \
             of the MPI that it was built with, or with `srun --mpi=pmix`"
        );
    }
    Ok((Box::new(mpi), place))
}

#[cfg(not(feature = "mpi"))]
fn join_launched(variable: &str, value: &str) -> Result<(Box<dyn Engine>, Place)> {
    fail!(
        Distributed,
        "a launcher set {variable}={value}, but this program cannot reach the other ranks; \
         build it with tensor-core's feature `mpi`"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_innermost_launcher_decides() {
        let sign = |set: &[(&str, &str)]| {
            let environment = |name: &str| set.iter().find(|(key, _)| *key == name).map(|&(_, value)| value.into());
            super::sign_of_other_ranks(environment).map(|(name, _)| name)
        };
        assert_eq!(sign(&[("SLURM_NTASKS", "4")]), None, "a batch script is not a launch");
        assert_eq!(sign(&[("SLURM_STEP_NUM_TASKS", "1"), ("PMIX_RANK", "0")]), None);
        assert_eq!(sign(&[("SLURM_STEP_NUM_TASKS", "4")]), Some("SLURM_STEP_NUM_TASKS"));
        assert_eq!(sign(&[("SLURM_STEP_NUM_TASKS", "1"), ("PMI_SIZE", "4")]), Some("PMI_SIZE"));
        assert_eq!(sign(&[("SLURM_STEP_NUM_TASKS", "4"), ("OMPI_COMM_WORLD_SIZE", "1")]), None);
        assert_eq!(sign(&[("PMIX_RANK", "1")]), Some("PMIX_RANK"));
    }

    #[test]
    #[cfg(not(feature = "mpi"))]
    fn a_launch_without_the_feature_is_refused() {
        let error = super::join_launched("PMI_SIZE", "2").err().expect("it fails");
        assert!(error.to_string().ends_with("build it with tensor-core's feature `mpi`"), "{error}");
    }
}
