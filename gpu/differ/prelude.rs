// What every program of the differential tester starts with. On the GPU, a program is its kernels.
// On the CPU, `play` runs them thread by thread and prints the plan that the GPU is checked against.

extern crate alloc;

/// The threads of each launch. Each has a word of the output, and its own row of every static.
const THREADS: usize = 32;

/// SplitMix64. Its seed is the kernel's argument, so the optimizer knows none of its values.
struct Random(u64);

impl Random {
    fn new(argument: u64, thread: usize) -> Random {
        Random(argument ^ (thread as u64) << 40)
    }

    fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ (mixed >> 27)
    }

    fn below(&mut self, end: usize) -> usize {
        (self.word() >> 8) as usize % end
    }

    /// A value of any magnitude, so that small numbers and equal ones are common.
    fn value(&mut self) -> i64 {
        let word = self.word();
        word as i64 >> (word & 63)
    }
}

fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x2545_f491_4f6c_dd1d).wrapping_add(1)
}

/// Defines a kernel whose body turns the thread's word of the output into a new one.
macro_rules! kernel {
    ($name:ident($hash:ident, $random:ident, $thread:ident) $body:block) => {
        #[cfg(target_arch = "nvptx64")]
        #[no_mangle]
        pub unsafe extern "ptx-kernel" fn $name(out: *mut u64, argument: u64) {
            let $thread = core::arch::nvptx::_thread_idx_x() as usize % THREADS;
            let (mut $hash, mut $random) = (*out.add($thread), Random::new(argument, $thread));
            $body;
            *out.add($thread) = $hash;
        }

        #[cfg(not(target_arch = "nvptx64"))]
        unsafe fn $name(mut $hash: u64, mut $random: Random, $thread: usize) -> u64 {
            $body;
            $hash
        }
    };
}

#[cfg(not(target_arch = "nvptx64"))]
type Kernel = (&'static str, unsafe fn(u64, Random, usize) -> u64);

#[cfg(not(target_arch = "nvptx64"))]
fn play(label: &str, kernels: &[Kernel], argument: u64) {
    let mut out = [0; THREADS];
    print!("{label}:");
    for (name, kernel) in kernels {
        print!(" {name}/{THREADS}");
        for (thread, word) in out.iter_mut().enumerate() {
            // SAFETY: the kernels run one at a time, and use only their own statics.
            *word = unsafe { kernel(*word, Random::new(argument, thread), thread) };
        }
    }
    println!(" ({argument}) = {}", out.map(|word| word.to_string()).join(" "));
}

#[cfg(target_arch = "nvptx64")]
mod device {
    use core::alloc::{GlobalAlloc, Layout};

    extern "C" {
        fn malloc(size: usize) -> *mut u8;
        fn free(block: *mut u8);
    }

    struct Driver;

    // SAFETY: the driver's `malloc` aligns to 16 bytes, and no program needs more.
    unsafe impl GlobalAlloc for Driver {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            malloc(layout.size())
        }

        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            free(block)
        }
    }

    #[global_allocator]
    static HEAP: Driver = Driver;

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        // SAFETY: a trap is always allowed.
        unsafe { core::arch::nvptx::trap() }
    }
}
