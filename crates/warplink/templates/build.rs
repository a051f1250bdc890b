fn main() {
    warplink::build::embed_with_installed("kernels", &[]);
}
