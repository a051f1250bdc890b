//! The methods of `f32` and `f64` that `core` lacks.

/// One row for each method: its parameters, and the device's function for `f32` and for `f64`.
macro_rules! methods {
    ($($name:ident($($parameter:ident: $ty:ty),*) = $single:expr, $double:expr;)*) => {
        /// The methods of `f32` and `f64` that only `std` has, with the same meaning.
        ///
        /// On the GPU they are libdevice's, or without a CUDA toolkit the slower ones of
        /// compiler_builtins, which has no `asinh`, `acosh` or `atanh`. On the host they are those of
        /// `std`. Square roots, rounding and `mul_add` give the same bits on both; the others may
        /// differ in the last few.
        ///
        /// ```
        /// fn length<T: warplink_kernel::Float>(x: T, y: T) -> T {
        ///     x.hypot(y)
        /// }
        /// assert_eq!(length(3.0_f32, 4.0), 5.0);
        /// ```
        pub trait Float: crate::atomic::Number {
            $(fn $name(self $(, $parameter: $ty)*) -> Self;)*
            fn fract(self) -> Self;
            fn log(self, base: Self) -> Self;
            fn sin_cos(self) -> (Self, Self);
        }
        methods!(@for f32: $($name($($parameter: $ty),*) = $single;)*);
        methods!(@for f64: $($name($($parameter: $ty),*) = $double;)*);
    };
    (@for $float:ty: $($name:ident($($parameter:ident: $ty:ty),*) = $symbol:expr;)*) => {
        impl Float for $float {
            $(
                #[inline(always)]
                #[cfg(target_arch = "nvptx64")]
                fn $name(self $(, $parameter: $ty)*) -> Self {
                    // SAFETY: this is the function's signature, and it takes any numbers.
                    unsafe extern "C" {
                        #[link_name = $symbol]
                        safe fn function(x: $float $(, $parameter: methods!(@type $parameter $float))*) -> $float;
                    }
                    function(self $(, $parameter)*)
                }

                #[inline]
                #[cfg(not(target_arch = "nvptx64"))]
                fn $name(self $(, $parameter: $ty)*) -> Self {
                    <$float>::$name(self $(, $parameter)*)
                }
            )*

            #[inline(always)]
            fn fract(self) -> Self {
                self - Float::trunc(self)
            }

            #[inline(always)]
            fn log(self, base: Self) -> Self {
                Float::ln(self) / Float::ln(base)
            }

            #[inline(always)]
            fn sin_cos(self) -> (Self, Self) {
                (Float::sin(self), Float::cos(self))
            }
        }
    };
    // A foreign function cannot say `Self`.
    (@type power $float:ty) => { i32 };
    (@type $parameter:ident $float:ty) => { $float };
}

// The link's own functions stand for LLVM's intrinsics, which it folds and which `--fast-math` changes.
methods! {
    sqrt() = "__warplink_kernel_sqrt_f32", "__warplink_kernel_sqrt_f64";
    floor() = "__warplink_kernel_floor_f32", "__warplink_kernel_floor_f64";
    ceil() = "__warplink_kernel_ceil_f32", "__warplink_kernel_ceil_f64";
    trunc() = "__warplink_kernel_trunc_f32", "__warplink_kernel_trunc_f64";
    round() = "__warplink_kernel_round_f32", "__warplink_kernel_round_f64";
    round_ties_even() = "__warplink_kernel_rint_f32", "__warplink_kernel_rint_f64";
    mul_add(a: Self, b: Self) = "__warplink_kernel_fma_f32", "__warplink_kernel_fma_f64";
    powi(power: i32) = "__warplink_kernel_powi_f32", "__warplink_kernel_powi_f64";
    powf(n: Self) = "__warplink_kernel_pow_f32", "__warplink_kernel_pow_f64";
    exp() = "__warplink_kernel_exp_f32", "__warplink_kernel_exp_f64";
    exp2() = "__warplink_kernel_exp2_f32", "__warplink_kernel_exp2_f64";
    ln() = "__warplink_kernel_log_f32", "__warplink_kernel_log_f64";
    log2() = "__warplink_kernel_log2_f32", "__warplink_kernel_log2_f64";
    log10() = "__warplink_kernel_log10_f32", "__warplink_kernel_log10_f64";
    sin() = "__warplink_kernel_sin_f32", "__warplink_kernel_sin_f64";
    cos() = "__warplink_kernel_cos_f32", "__warplink_kernel_cos_f64";
    tan() = "__warplink_kernel_tan_f32", "__warplink_kernel_tan_f64";
    exp_m1() = "expm1f", "expm1";
    ln_1p() = "log1pf", "log1p";
    cbrt() = "cbrtf", "cbrt";
    hypot(other: Self) = "hypotf", "hypot";
    asin() = "asinf", "asin";
    acos() = "acosf", "acos";
    atan() = "atanf", "atan";
    atan2(other: Self) = "atan2f", "atan2";
    sinh() = "sinhf", "sinh";
    cosh() = "coshf", "cosh";
    tanh() = "tanhf", "tanh";
    asinh() = "__nv_asinhf", "__nv_asinh";
    acosh() = "__nv_acoshf", "__nv_acosh";
    atanh() = "__nv_atanhf", "__nv_atanh";
}
