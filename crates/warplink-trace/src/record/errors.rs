//! CUDA's errors. The runtime and the driver give one number to one fault.

pub const INVALID_SYMBOL: u32 = 13;
pub const STUB_LIBRARY: u32 = 34;
pub const INSUFFICIENT_DRIVER: u32 = 35;
pub const MISSING_CONFIGURATION: u32 = 52;
pub const INVALID_DEVICE_FUNCTION: u32 = 98;
pub const NO_DEVICE: u32 = 100;
pub const INVALID_HANDLE: u32 = 400;
/// An answer to a query, and no failure.
pub const NOT_READY: u32 = 600;
pub const DRIVER_MISMATCH: u32 = 803;
pub const COMPATIBILITY_UNSUPPORTED: u32 = 804;

/// Whether this says that CUDA did not start.
pub fn is_about_starting(number: u32) -> bool {
    matches!(
        number,
        STUB_LIBRARY
            | INSUFFICIENT_DRIVER
            | NO_DEVICE
            | DRIVER_MISMATCH
            | COMPATIBILITY_UNSUPPORTED
    )
}

/// Whether a runtime returns this for a kernel or a variable that it does not know.
pub fn is_about_registration(number: u32) -> bool {
    matches!(number, INVALID_SYMBOL | INVALID_DEVICE_FUNCTION | INVALID_HANDLE)
}

/// Whether the driver returns this for code that it cannot load.
pub fn is_about_images(number: u32) -> bool {
    matches!(number, 200 | 209 | 218 | 221..=223 | 500)
}

/// Whether this is a running kernel's fault, which every later call returns too.
pub fn is_sticky(number: u32) -> bool {
    matches!(number, 700 | 702 | 710 | 714..=719)
}

/// The runtime's name for the errors that programs meet. A stripped runtime cannot be asked.
pub fn runtime_name(number: u32) -> Option<&'static str> {
    Some(match number {
        1 => "cudaErrorInvalidValue",
        2 => "cudaErrorMemoryAllocation",
        3 => "cudaErrorInitializationError",
        4 => "cudaErrorCudartUnloading",
        9 => "cudaErrorInvalidConfiguration",
        13 => "cudaErrorInvalidSymbol",
        17 => "cudaErrorInvalidDevicePointer",
        21 => "cudaErrorInvalidMemcpyDirection",
        34 => "cudaErrorStubLibrary",
        35 => "cudaErrorInsufficientDriver",
        36 => "cudaErrorCallRequiresNewerDriver",
        46 => "cudaErrorDevicesUnavailable",
        52 => "cudaErrorMissingConfiguration",
        98 => "cudaErrorInvalidDeviceFunction",
        100 => "cudaErrorNoDevice",
        101 => "cudaErrorInvalidDevice",
        200 => "cudaErrorInvalidKernelImage",
        201 => "cudaErrorDeviceUninitialized",
        209 => "cudaErrorNoKernelImageForDevice",
        214 => "cudaErrorECCUncorrectable",
        217 => "cudaErrorPeerAccessUnsupported",
        218 => "cudaErrorInvalidPtx",
        219 => "cudaErrorInvalidGraphicsContext",
        220 => "cudaErrorNvlinkUncorrectable",
        221 => "cudaErrorJitCompilerNotFound",
        222 => "cudaErrorUnsupportedPtxVersion",
        223 => "cudaErrorJitCompilationDisabled",
        300 => "cudaErrorInvalidSource",
        301 => "cudaErrorFileNotFound",
        302 => "cudaErrorSharedObjectSymbolNotFound",
        303 => "cudaErrorSharedObjectInitFailed",
        304 => "cudaErrorOperatingSystem",
        400 => "cudaErrorInvalidResourceHandle",
        401 => "cudaErrorIllegalState",
        500 => "cudaErrorSymbolNotFound",
        600 => "cudaErrorNotReady",
        700 => "cudaErrorIllegalAddress",
        701 => "cudaErrorLaunchOutOfResources",
        702 => "cudaErrorLaunchTimeout",
        704 => "cudaErrorPeerAccessAlreadyEnabled",
        705 => "cudaErrorPeerAccessNotEnabled",
        709 => "cudaErrorContextIsDestroyed",
        710 => "cudaErrorAssert",
        714 => "cudaErrorHardwareStackError",
        715 => "cudaErrorIllegalInstruction",
        716 => "cudaErrorMisalignedAddress",
        717 => "cudaErrorInvalidAddressSpace",
        718 => "cudaErrorInvalidPc",
        719 => "cudaErrorLaunchFailure",
        720 => "cudaErrorCooperativeLaunchTooLarge",
        800 => "cudaErrorNotPermitted",
        801 => "cudaErrorNotSupported",
        802 => "cudaErrorSystemNotReady",
        803 => "cudaErrorSystemDriverMismatch",
        804 => "cudaErrorCompatNotSupportedOnDevice",
        900 => "cudaErrorStreamCaptureUnsupported",
        901 => "cudaErrorStreamCaptureInvalidated",
        912 => "cudaErrorInvalidClusterSize",
        999 => "cudaErrorUnknown",
        _ => return None,
    })
}
