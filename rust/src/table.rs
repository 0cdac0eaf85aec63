use crate::{ffi, guarded, Fallible};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

pub struct Table(csv::Reader<File>);

pub fn open_table(path: &[u8], delimiter: u8) -> Fallible<Box<Table>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    Ok(Box::new(Table(builder.from_path(OsStr::from_bytes(path))?)))
}

impl Table {
    pub fn next_record(&mut self) -> Fallible<ffi::Record> {
        guarded(|| {
            let mut record = csv::StringRecord::new();
            self.0.read_record(&mut record)?;
            Ok(ffi::Record { end: self.0.position().byte(), fields: record.iter().map(str::to_owned).collect() })
        })
    }
}
