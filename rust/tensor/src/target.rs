//! Writing one result from several threads.

use std::marker::PhantomData;

/// The result, shared by threads that write interleaved rows of it.
pub(crate) struct Target<'a> {
    first: *mut f64,
    length: usize,
    borrow: PhantomData<&'a mut [f64]>,
}

// SAFETY: the entries are reached only through `row`, whose callers keep their rows disjoint.
unsafe impl Sync for Target<'_> {}

impl<'a> Target<'a> {
    pub fn new(out: &'a mut [f64]) -> Self {
        Self { first: out.as_mut_ptr(), length: out.len(), borrow: PhantomData }
    }

    /// # Safety
    /// No other row that is in use may overlap this one.
    #[inline(always)]
    pub unsafe fn row(&self, start: usize, length: usize) -> &'a mut [f64] {
        assert!(start <= self.length && length <= self.length - start);
        // SAFETY: the row is inside the borrowed slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(start), length) }
    }
}
