//! The async runtime, and the signals that end a command.

use std::time::Duration;

use anyhow::Result;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};

use crate::{actions::Interrupts, engine::batching};

/// Runs `work` to its end on this thread. It does not then wait for jobs on other threads, since one of them, such as a
/// DNS lookup, may hang.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_name("worker").on_thread_park(batching::let_events_gather).build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Returns a future that resolves on Ctrl-C, SIGTERM or SIGHUP (the terminal has closed). The handlers are installed by
/// this call, so a signal that arrives before the first poll is not missed.
pub fn interrupted() -> Result<impl Future<Output = ()> + use<>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = if ignores_hangup() { None } else { Some(signal(SignalKind::hangup())?) };
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}

/// Counts interrupts, up to 2. Any signal of [`interrupted`] is the first. Only a Ctrl-C at least a second later is the
/// second, since a closing terminal and the `timeout` command both send their signal twice.
pub fn interrupts() -> Result<Interrupts> {
    let (first, (count, interrupts)) = (interrupted()?, watch::channel(0));
    tokio::spawn(async move {
        first.await;
        count.send_replace(1);
        sleep(Duration::from_secs(1)).await;
        if tokio::signal::ctrl_c().await.is_ok() {
            count.send_replace(2);
        }
    });
    Ok(interrupts)
}

/// Whether SIGHUP is ignored, as it is under `nohup`. Installing a handler would undo that.
#[cfg(target_os = "linux")]
fn ignores_hangup() -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    // `sigign` is a mask in which bit N - 1 stands for signal N.
    status.is_ok_and(|status| status.sigign & 1 << (SignalKind::hangup().as_raw_value() - 1) != 0)
}

/// Guesses whether we run under `nohup`, since there is no /proc to ask. `nohup` redirects the output away from the
/// terminal, so we assume it if no standard stream is a terminal.
#[cfg(not(target_os = "linux"))]
fn ignores_hangup() -> bool {
    use std::io::IsTerminal;
    !std::io::stdin().is_terminal() && !std::io::stdout().is_terminal() && !std::io::stderr().is_terminal()
}
