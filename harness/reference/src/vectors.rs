//! Runs a loop with wider vector instructions than the build may assume.

/// Calls `work`, in a copy compiled for AVX-512 or AVX2 if the processor has them. Only what is
/// inlined into `work` gains. Rust neither fuses nor reorders float operations, so no bit of a
/// result changes.
#[inline(always)]
#[allow(unsafe_code, reason = "calls safe functions that are compiled for wider instruction sets")]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vl") {
            // SAFETY: the processor was just found to have these, and both extend AVX-512F.
            return unsafe { with_avx512(work) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor was just found to have AVX2.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
