use crate::{ffi, guarded, Fallible};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Take};
use std::os::unix::ffi::OsStrExt;

/// The crate has no limit of its own, so each record gets only so much more of the file.
pub struct Table {
    reader: csv::Reader<Take<File>>,
    largest_record: u64,
}

pub fn open_table(path: &[u8], delimiter: u8, largest_record: u64) -> Fallible<Box<Table>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    let reader = builder.from_reader(File::open(OsStr::from_bytes(path))?.take(0));
    Ok(Box::new(Table { reader, largest_record }))
}

impl Table {
    pub fn next_record(&mut self) -> Fallible<ffi::Record> {
        guarded(|| {
            self.reader.get_mut().set_limit(self.largest_record + 1);
            let mut record = csv::StringRecord::new();
            let outcome = self.reader.read_record(&mut record);
            let end = self.reader.position().byte();
            if self.reader.get_ref().limit() == 0 {
                return Ok(ffi::Record { end, fields: Vec::new(), too_large: true });
            }
            outcome?;
            Ok(ffi::Record { end, fields: record.iter().map(str::to_owned).collect(), too_large: false })
        })
    }
}
