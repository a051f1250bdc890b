//! `inspect`, `check` and `isolate`, and the readers under them, against NVIDIA's own tools.

mod formats;
mod support;
