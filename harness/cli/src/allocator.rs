//! Sets up the allocator, so that opgauge also fits under a cap on its address space.

use std::ffi::{c_int, c_long};

/// The reference makes millions of small, short-lived allocations, on every thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// Places in `mi_option_e` of mimalloc.h, for which the crate has no constants. Both are in KiB.
const ARENA_RESERVE: c_int = 23;
const ARENA_MAX_OBJECT_SIZE: c_int = 45;

#[allow(unsafe_code, reason = "these only store and load a number, and ignore an unknown option")]
unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
    #[cfg(test)]
    safe fn mi_option_get(option: c_int) -> c_long;
}

/// An arena's addresses are never given back. So arenas are kept small, and a large tensor is mapped
/// by itself, or a few large cases in a row would use twice the addresses that any of them needs.
pub fn configure() {
    mi_option_set(ARENA_RESERVE, 128 << 10);
    mi_option_set(ARENA_MAX_OBJECT_SIZE, 32 << 10);
}

#[test]
fn the_options_are_those_whose_defaults_are_1_and_2_gib() {
    let defaults = [ARENA_RESERVE, ARENA_MAX_OBJECT_SIZE].map(|option| mi_option_get(option));
    assert_eq!(defaults, [1 << 20, 2 << 20]);
}
