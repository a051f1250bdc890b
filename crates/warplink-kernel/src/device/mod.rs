//! The machine on the GPU: functions that the linker and the driver supply.

#[cfg(feature = "allocator")]
mod allocator;
pub mod atomics;
#[cfg(feature = "panic-handler")]
mod panic;

use crate::Dim3;
use crate::memory::SharedRequest;

/// Declares functions of the linker's, without the prefix of their names.
macro_rules! from_the_linker {
    ($($visibility:vis fn $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        // SAFETY: the link checks each signature, and none of these touches the program's memory.
        unsafe extern "C" {$(
            #[link_name = concat!("__warplink_kernel_", stringify!($name))]
            $visibility safe fn $name($($parameter: $ty),*) $(-> $result)?;
        )*}
    };
}
use from_the_linker;

from_the_linker! {
    pub fn lane() -> u32;
    pub fn sync_block();
    pub fn sync_count(vote: u32) -> u32;
    pub fn sync_warp();
    pub fn sync_ballot(vote: u32) -> u32;
    pub fn sync_idx(value: u32, from: u32) -> u32;
    pub fn sync_up(value: u32, by: u32) -> u32;
    pub fn sync_down(value: u32, by: u32) -> u32;
    pub fn sync_bfly(value: u32, mask: u32) -> u32;
    fn dynamic_start() -> *mut u8;
    fn dynamic_size() -> u32;
}

// SAFETY: the link checks both signatures.
unsafe extern "C" {
    #[link_name = "__warplink_kernel_shared"]
    pub fn shared(request: *const SharedRequest) -> *mut u8;
    pub fn vprintf(format: *const u8, words: *const u64) -> i32;
}

macro_rules! registers {
    ($($name:ident = $x:ident $y:ident $z:ident;)*) => {$(
        #[inline(always)]
        pub fn $name() -> Dim3 {
            from_the_linker!(fn $x() -> u32; fn $y() -> u32; fn $z() -> u32;);
            Dim3 { x: $x(), y: $y(), z: $z() }
        }
    )*};
}
registers! {
    thread_index = tid_x tid_y tid_z;
    block_size = ntid_x ntid_y ntid_z;
    block_index = ctaid_x ctaid_y ctaid_z;
    grid_size = nctaid_x nctaid_y nctaid_z;
}

#[inline(always)]
pub fn dynamic_shared() -> (*mut u8, usize) {
    (dynamic_start(), dynamic_size() as usize)
}
