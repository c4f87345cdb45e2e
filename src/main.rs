fn main() -> std::process::ExitCode {
    sculler::run_command_line()
}
