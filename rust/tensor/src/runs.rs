//! Reading a small strided block in C order, through a table of its contiguous runs.

use crate::upcoming::Upcoming;
use crate::view::{Axis, merged, offsets};

/// Shorter runs are moved by loops of fixed length, because a call would cost more than they do.
const LONG_RUN: usize = 9;

/// Where the entries of a block lie, relative to its first.
pub(crate) struct Runs {
    starts: Vec<isize>,
    length: usize,
    lowest: isize,
    highest: isize,
}

impl Runs {
    pub fn new(axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut axes = merged(axes);
        let length = axes.pop_if(|axis| axis.stride == 1).map_or(1, |axis| axis.size);
        let starts = offsets(&axes);
        let (lowest, highest) =
            starts.iter().fold((0, 0), |(low, high), &start| (start.min(low), start.max(high)));
        Self { starts, length, lowest, highest }
    }

    pub fn is_contiguous(&self) -> bool {
        self.starts.len() == 1
    }

    /// Whether each run is a single entry.
    pub fn is_scattered(&self) -> bool {
        self.length == 1
    }

    /// Fill `out` with the first entries of the block that starts at `memory[origin]`.
    ///
    /// Not inlined into SIMD kernels: the compiler would use gather instructions, which are
    /// slower than plain loads on many CPUs.
    #[inline(never)]
    pub fn read(&self, memory: &[f64], origin: isize, out: &mut [f64]) {
        let is_whole = out.len() == self.starts.len() * self.length;
        if self.length < LONG_RUN && is_whole && self.fits(memory, origin, self.length) {
            let read_short = [
                Self::read_short::<1>,
                Self::read_short::<2>,
                Self::read_short::<3>,
                Self::read_short::<4>,
                Self::read_short::<5>,
                Self::read_short::<6>,
                Self::read_short::<7>,
                Self::read_short::<8>,
            ][self.length - 1];
            // SAFETY: every run was just found to fit.
            return unsafe { read_short(self, memory, origin, out) };
        }
        for (run, start) in out.chunks_mut(self.length).zip(&self.starts) {
            run.copy_from_slice(&memory[(origin + start) as usize..][..run.len()]);
        }
    }

    /// Fill `outs` with the blocks that start at `origin`, `origin + 1` and so on. Their entries
    /// are neighbours in memory, so they move as vectors and are transposed in registers.
    #[inline(never)]
    pub fn read_interleaved<const N: usize>(
        &self,
        memory: &[f64],
        origin: isize,
        mut outs: [&mut [f64]; N],
        mut upcoming: Upcoming,
    ) {
        assert!(self.is_scattered() && self.fits(memory, origin, N));
        let first = memory.as_ptr().wrapping_offset(origin);
        // SAFETY: `N` entries fit after every start, and an array is aligned as its items.
        let load = |start| unsafe { first.wrapping_offset(start).cast::<[f64; N]>().read() };
        assert!(outs.iter().all(|out| out.len() == self.starts.len()));
        let rows = outs.each_mut().map(|out| out.as_mut_ptr().cast::<[f64; 2]>());
        let (pairs, odd) = self.starts.as_chunks::<2>();
        for (at, &[left, right]) in pairs.iter().enumerate() {
            upcoming.fetch_one();
            let (left, right) = (load(left), load(right));
            for block in 0..N {
                // SAFETY: each row has an entry for every start, so a pair for every pair.
                unsafe { store_pair(rows[block].add(at), left[block], right[block]) };
            }
        }
        upcoming.fetch_rest();
        if let [start] = *odd {
            for (out, entry) in outs.into_iter().zip(load(start)) {
                out[2 * pairs.len()] = entry;
            }
        }
    }

    /// Whether `length` entries from every start lie inside `memory`.
    fn fits(&self, memory: &[f64], origin: isize, length: usize) -> bool {
        origin + self.lowest >= 0 && (origin + self.highest) as usize + length <= memory.len()
    }

    /// # Safety
    /// `LENGTH` entries from `origin + start` must lie inside `memory`, for every start.
    unsafe fn read_short<const LENGTH: usize>(
        &self,
        memory: &[f64],
        origin: isize,
        out: &mut [f64],
    ) {
        let first = memory.as_ptr().wrapping_offset(origin);
        for (run, &start) in out.as_chunks_mut::<LENGTH>().0.iter_mut().zip(&self.starts) {
            // SAFETY: the caller has checked the bounds, and an array is aligned as its items.
            *run = unsafe { first.wrapping_offset(start).cast::<[f64; LENGTH]>().read() };
        }
    }
}

/// Write two entries with one instruction. Left to itself the compiler uses two, and the stores
/// are what limits the copy.
///
/// # Safety
/// `to` must be valid for writes.
#[inline(always)]
unsafe fn store_pair(to: *mut [f64; 2], first: f64, second: f64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE2, and this store needs no alignment.
    unsafe {
        use std::arch::x86_64::{_mm_set_pd, _mm_storeu_pd};
        _mm_storeu_pd(to.cast(), _mm_set_pd(second, first));
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller's promise.
    unsafe {
        to.write([first, second]);
    }
}
