//! A file of any container as a stream of UTF-8, made as it is read.

use crate::ffi::Container;
use crate::{guarded, parquet_rows, workbook, Fallible};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::thread::JoinHandle;

/// Writes a file's rows, and returns what it left out. It is given the most bytes that the file may expand to.
type Converter = fn(File, u64, &mut dyn Write) -> Fallible<Vec<String>>;

pub struct Stream {
    container: Container,
    reader: Box<dyn Read>,
    /// The crates' iterators borrow their files, so they run on a thread and write into a pipe.
    converter: Option<JoinHandle<Fallible<Vec<String>>>>,
    left_out: Vec<String>,
    largest: u64,
    given: u64,
}

pub fn open_stream(path: &[u8], largest: u64) -> Fallible<Box<Stream>> {
    let mut file = File::open(OsStr::from_bytes(path))?;
    let mut magic = Vec::new();
    (&mut file).take(4).read_to_end(&mut magic)?;
    file.rewind()?;
    let decoded = |bytes: Box<dyn Read>| -> Box<dyn Read> {
        Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
    };
    let mut converter = None;
    let mut converted = |file: File, convert: Converter| -> io::Result<Box<dyn Read>> {
        let (reader, writer) = io::pipe()?;
        converter = Some(std::thread::Builder::new().spawn(move || {
            let mut out = BufWriter::new(writer);
            let left_out = guarded(|| convert(file, largest, &mut out))?;
            out.flush()?;
            Ok(left_out)
        })?);
        Ok(Box::new(reader))
    };
    let (container, reader) = match magic.as_slice() {
        b"PAR1" => (Container::Parquet, converted(file, parquet_rows::write)?),
        b"PK\x03\x04" => (Container::Workbook, converted(file, workbook::write)?),
        [0x1F, 0x8B, ..] => (Container::Gzip, decoded(Box::new(MultiGzDecoder::new(file)))),
        _ => (Container::Text, decoded(Box::new(file))),
    };
    Ok(Box::new(Stream { container, reader, converter, left_out: Vec::new(), largest, given: 0 }))
}

pub fn too_large(largest: u64) -> String {
    format!("it expands to more than the limit of {} MiB", largest >> 20)
}

impl Stream {
    pub fn container(&self) -> Container {
        self.container
    }

    pub fn fill(&mut self, buffer: &mut [u8]) -> Fallible<usize> {
        guarded(|| Ok(self.read(buffer)?))
    }

    pub fn left_out(&self) -> Vec<String> {
        self.left_out.clone()
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.given += count as u64;
        if self.given > self.largest {
            return Err(io::Error::other(too_large(self.largest)));
        }
        if let Some(converter) = self.converter.take_if(|_| count == 0 && !buffer.is_empty()) {
            let outcome = converter.join().map_err(|_| io::Error::other("a library panicked"))?;
            self.left_out = outcome.map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

impl Drop for Stream {
    /// Closing the pipe ends the converter, whose memory must be free before the file is opened again.
    fn drop(&mut self) {
        self.reader = Box::new(io::empty());
        if let Some(converter) = self.converter.take() {
            drop(converter.join());
        }
    }
}
