//! Codes of `trace`.

codes! {
    CANNOT_TRACE = "cannot-trace",
    DROPPED_LAUNCH = "dropped-launch",
    FAILED_CALL = "failed-call",
    FOREIGN_KERNEL = "foreign-kernel",
    NO_GPU = "no-gpu",
    NOT_REGISTERED = "not-registered",
}
