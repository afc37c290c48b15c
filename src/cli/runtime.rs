//! The async runtime, and the signals that end a command.

use std::time::Duration;

use anyhow::Result;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};

use crate::{actions::Interrupts, engine::batching};

/// Runs `work` on this thread. What still runs on other threads then, such as a name lookup that hangs, is not awaited.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_name("worker").on_thread_park(batching::let_events_gather).build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Resolves on Ctrl-C or SIGTERM, or when the terminal closes. Listening starts at the call.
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

/// The first is as for [`interrupted`]. Only a later Ctrl-C is the second, since a closing terminal and `timeout`
/// both send their signal twice.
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

/// As under nohup, where the signal must stay ignored.
#[cfg(target_os = "linux")]
fn ignores_hangup() -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign & 1 << (SignalKind::hangup().as_raw_value() - 1) != 0)
}

/// Without /proc we go by the terminal, which nohup takes away from the output.
#[cfg(not(target_os = "linux"))]
fn ignores_hangup() -> bool {
    use std::io::IsTerminal;
    !std::io::stdin().is_terminal() && !std::io::stdout().is_terminal() && !std::io::stderr().is_terminal()
}
