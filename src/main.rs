fn main() -> std::process::ExitCode {
    echelon::main()
}
