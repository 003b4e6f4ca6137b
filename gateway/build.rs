//! Builds every page under `docs/` into the binary, for the documentation tools.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../docs");
    let mut pages = Vec::new();
    for entry in fs::read_dir("../docs")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".md") {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/../docs/\", {name:?})");
            pages.push(format!("({name:?}, include_str!({path}))"));
        }
    }
    pages.sort();
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("pages.rs"), format!("&[{}]", pages.join(", ")))
}
