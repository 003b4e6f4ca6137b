//! QuickJS's allocator. It counts exactly, and code cannot hide a refusal by catching the error.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::rc::Rc;

use rquickjs::allocator::{Allocator, RustAllocator};

use super::meter::Meter;

pub(super) struct Heap(pub Rc<Meter>);

impl Heap {
    /// Allocates unless `growth` more bytes would exceed the limit. `freed` is the size of the
    /// block that the new one replaces.
    fn admit(&self, growth: usize, freed: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        if !self.0.has_room_for(growth) {
            return null_mut();
        }
        let block = allocate();
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made the block.
            self.0.count(unsafe { RustAllocator::usable_size(block) }, freed);
        }
        block
    }
}

// SAFETY: every block comes from `RustAllocator` and goes back to it.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.admit(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.admit(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.0.count(0, RustAllocator::usable_size(block));
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        let old = unsafe { RustAllocator::usable_size(block) };
        self.admit(size.saturating_sub(old), old, || unsafe { RustAllocator.realloc(block, size) })
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
