//! Ending on a signal without leaving temporary files.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};
use warplink_cache::temporary;

static IS_ENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// `nohup`, and a shell that starts a background job, ask a program to go on ignoring a signal.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills that in.
    #[allow(unsafe_code)]
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes a write past `ulimit -f` an error like any other. The signal is caught and not ignored,
/// so that the programs which this one starts still get it.
pub fn survive_file_size_limit() {
    if !is_ignored(SIGXFSZ) {
        let _ = flag::register(SIGXFSZ, Arc::default());
    }
}

/// From now on, Ctrl-C, SIGTERM and SIGHUP remove the temporary files before they end the process.
pub fn clean_up_on_signals() {
    let Ok(mut signals) = Signals::new([0; 0]) else { return };
    let handle = signals.handle();
    let watcher = std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            temporary::remove_all_and(|| drop(low_level::emulate_default_handler(signal)));
        }
    });
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        if watcher.is_ok() && !is_ignored(signal) && handle.add_signal(signal).is_ok() {
            let _ = flag::register(signal, IS_ENDING.clone());
        }
    }
}

/// Never returns after such a signal. Ctrl-C reaches the tools too, and their end is no fault to report.
pub fn wait_if_ending() {
    while IS_ENDING.load(Ordering::SeqCst) {
        std::thread::park();
    }
}
