//! The `seawall` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed pages would otherwise stay resident for a second, in which a churn of large replies frees a great many.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    seawall::cli::main()
}
