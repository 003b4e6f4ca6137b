//! Runs' bodies are stored with Zstandard.

use std::io::{self, Read};

use crate::sql::{SqlResult, undecodable};

/// Text that most runs contain, without which a short run would hardly shrink. Every stored body
/// needs it to be read, so it can never change.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
const LEVEL: i32 = 3;

pub struct Compressed(pub(crate) Vec<u8>);

/// It takes some time to make, so use one for many runs.
pub struct Compressor(zstd::bulk::Compressor<'static>);

impl Compressor {
    pub fn new() -> io::Result<Self> {
        zstd::bulk::Compressor::with_dictionary(LEVEL, DICTIONARY).map(Self)
    }

    pub fn compress(&mut self, text: &str) -> io::Result<Compressed> {
        self.0.compress(text.as_bytes()).map(Compressed)
    }
}

pub(crate) fn decompress(bytes: &[u8]) -> SqlResult<String> {
    let mut text = String::new();
    let decoder = zstd::Decoder::with_dictionary(bytes, DICTIONARY);
    decoder.and_then(|mut decoder| decoder.read_to_string(&mut text)).map_err(undecodable)?;
    Ok(text)
}
