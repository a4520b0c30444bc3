//! The system allocator, with a budget. libFuzzer's `-malloc_limit_mb` works only through a sanitizer's hooks, and its
//! limit on resident memory misses what is reserved and never touched.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static LEFT_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Aborts if `work` ever holds more than `bytes`.
pub fn within<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    assert!(LEFT_BYTES.replace(Some(bytes)).is_none(), "budgets do not nest");
    let output = work();
    LEFT_BYTES.set(None);
    output
}

/// Call once libFuzzer has set its own hook. A backtrace takes more memory than most budgets have.
pub fn lift_budget_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        LEFT_BYTES.set(None);
        report(panic);
    }));
}

/// A refusal ends the budget, so that it can be reported.
fn take(bytes: usize) -> bool {
    let Some(left) = LEFT_BYTES.get() else { return true };
    LEFT_BYTES.set(left.checked_sub(bytes));
    bytes <= left
}

struct Budgeted;

#[global_allocator]
static ALLOCATOR: Budgeted = Budgeted;

// SAFETY: every block comes from the system allocator and goes back to it with the same layout.
unsafe impl GlobalAlloc for Budgeted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's duties are the same for the system allocator.
        if take(layout.size()) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        if take(layout.size()) { unsafe { System.alloc_zeroed(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LEFT_BYTES.set(LEFT_BYTES.get().map(|left| left + layout.size()));
        // SAFETY: this block came from the system allocator.
        unsafe { System.dealloc(block, layout) }
    }
}
