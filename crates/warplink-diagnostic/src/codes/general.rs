//! Codes that any command can give.

codes! {
    DAMAGED_INPUT = "damaged-input",
    INTERNAL_ERROR = "internal-error",
    IO = "io",
    TOO_LARGE = "too-large",
    UNSUPPORTED_INPUT = "unsupported-input",
    UNSUPPORTED_VERSION = "unsupported-version",
    USAGE = "usage",
}
