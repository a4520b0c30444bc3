//! Asks for memory before it is needed, so that waits for it overlap. Only on x86-64 does this do anything.

const LINE_BYTES: usize = 64;
/// The processor sees for itself that a longer read goes on.
const MAX_BYTES: usize = 1024;

#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<i8>();
    let skew = start.addr() % LINE_BYTES;
    for line in 0..(skew + size_of_val(value).min(MAX_BYTES)).div_ceil(LINE_BYTES) {
        prefetch_line(start.wrapping_add(line * LINE_BYTES));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch_line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address changes nothing that a program can see.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const i8) {}
