//! Times the planner, or with `--soak SECONDS` runs random trials. See docs/contributing/simulation.md.

fn main() -> std::process::ExitCode {
    echelon::simulation_bench()
}
