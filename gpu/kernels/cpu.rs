// The CPU as the machine of `checks.rs`.

#[derive(Default)]
pub struct Machine {
    pub device: warplink_kernel::host::Cpu,
}

impl Machine {
    fn up<T: Copy>(&self, values: &[T]) -> Vec<T> {
        values.to_vec()
    }

    fn down<T: Copy>(&self, buffer: &[T]) -> Vec<T> {
        buffer.to_vec()
    }
}

include!("checks.rs");
