//! Runs the current test again under `mpirun`, so that a rank's code stands beside the checks of its job.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use tempfile::TempDir;
use tensor_core::Result;
use tensor_core::distributed::ProcessGroup;

const FOLDER: &str = "JOB_FOLDER";
const ARGUMENT: &str = "JOB_ARGUMENT";
/// What `mpirun` exits with when its `--timeout` turns a hang into a failure.
const TIMED_OUT: i32 = 110;
/// TCP on loopback, as between machines, with more ranks than cores.
const OPEN_MPI_SETTINGS: [(&str, &str); 9] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_btl", "self,tcp"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
];

pub struct Job {
    folder: TempDir,
}

impl Job {
    /// In a rank, this runs `program` with the job's folder and the launch's argument, and exits.
    pub fn new(program: impl FnOnce(&ProcessGroup, &Path, &str) -> Result<()>) -> Job {
        let Some(folder) = env::var_os(FOLDER).map(PathBuf::from) else {
            return Job { folder: tempfile::tempdir().unwrap() };
        };
        let outcome = ProcessGroup::init().and_then(|group| {
            let outcome = program(&group, &folder, &env::var(ARGUMENT).unwrap());
            // Before the group is dropped, since `mpirun` may kill this rank as soon as another has exited.
            let text = outcome.as_ref().map_or_else(ToString::to_string, |()| "passed".into());
            std::fs::write(folder.join(format!("outcome-{}", group.rank())), text).unwrap();
            outcome
        });
        exit(outcome.inspect_err(|error| eprintln!("{error}")).is_err().into())
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where a rank looks first for shared libraries.
    pub fn libraries(&self, rank: usize) -> PathBuf {
        self.folder().join(format!("libraries-{rank}"))
    }

    #[track_caller]
    pub fn passes(&self, ranks: usize, argument: &str) {
        let (status, output) = self.launch(ranks, argument);
        assert_eq!(status, 0, "{output}");
        (0..ranks).for_each(|rank| assert_eq!(self.outcome(rank), "passed"));
    }

    /// Gives all that the job printed.
    #[track_caller]
    pub fn fails(&self, ranks: usize, argument: &str) -> String {
        let (status, output) = self.launch(ranks, argument);
        assert!(status != 0 && status != TIMED_OUT, "the status is {status}\n{output}");
        output
    }

    /// "passed", or the error that the rank's program returned in the latest launch.
    pub fn outcome(&self, rank: usize) -> String {
        std::fs::read_to_string(self.folder().join(format!("outcome-{rank}"))).unwrap_or_default()
    }

    /// The status and output of one rank that `mpirun` did not start, with `variables` in its environment.
    pub fn without_mpirun(&self, variables: &[&str]) -> (i32, String) {
        self.run(Command::new("env").args(variables).args(this_test()), "")
    }

    fn launch(&self, ranks: usize, argument: &str) -> (i32, String) {
        let mut mpirun = Command::new("mpirun");
        mpirun.args(["--timeout", "100"]);
        for rank in 0..ranks {
            std::fs::write(self.folder().join(format!("outcome-{rank}")), "").unwrap();
            let emulator = env::var("LD_LIBRARY_PATH").expect("tests/distributed sets it");
            let libraries = format!("LD_LIBRARY_PATH={}:{emulator}", self.libraries(rank).display());
            mpirun.args((rank > 0).then_some(":")).args(["-n", "1", "env", &libraries]).args(this_test());
        }
        self.run(&mut mpirun, argument)
    }

    fn run(&self, command: &mut Command, argument: &str) -> (i32, String) {
        // Launches that share a temporary folder race to create and remove Open MPI's own within it.
        command.envs(OPEN_MPI_SETTINGS).env("TMPDIR", self.folder()).env(FOLDER, self.folder()).env(ARGUMENT, argument);
        let done = command.output().expect("Open MPI is installed");
        (done.status.code().unwrap_or(-1), String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into())
    }
}

/// The harness names each test's thread after it.
fn this_test() -> [String; 4] {
    let (program, thread) = (env::current_exe().unwrap(), std::thread::current());
    [program.to_str().unwrap(), "--exact", "--nocapture", thread.name().unwrap()].map(String::from)
}
