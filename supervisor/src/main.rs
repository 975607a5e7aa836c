fn main() -> std::process::ExitCode {
    lanista_supervisor::main()
}
