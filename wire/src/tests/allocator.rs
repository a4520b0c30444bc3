//! The system allocator, counting for each thread and refusing what no test should need. mimalloc would grant a
//! reservation of hundreds of gigabytes, and so hide the very fault that the guard is there for.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

const CAP_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub(super) allocations: usize,
    pub(super) peak_bytes: isize,
    /// What was allocated and not freed.
    pub(super) held_bytes: isize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { allocations: 0, peak_bytes: 0, held_bytes: 0 }) };
}

pub(super) fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.take();
    (work(), USAGE.get())
}

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: every block comes from the system allocator and goes back to it with the same layout.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > CAP_BYTES {
            return std::ptr::null_mut();
        }
        USAGE.with(|usage| {
            let Usage { allocations, peak_bytes, held_bytes } = usage.get();
            let held_bytes = held_bytes + layout.size() as isize;
            usage.set(Usage { allocations: allocations + 1, peak_bytes: peak_bytes.max(held_bytes), held_bytes });
        });
        // SAFETY: the caller's duties are the same for the system allocator.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let usage = USAGE.get();
        USAGE.set(Usage { held_bytes: usage.held_bytes - layout.size() as isize, ..usage });
        // SAFETY: `alloc` got this block from the system allocator.
        unsafe { System.dealloc(block, layout) }
    }
}
