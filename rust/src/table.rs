use crate::stream::Stream;
use crate::{ffi, guarded, Fallible};
use std::io::{Read, Take};

/// The crate has no limit of its own, so each record gets only so much more of the file.
pub struct Table {
    reader: csv::Reader<Take<Box<Stream>>>,
    largest_record: u64,
}

pub fn open_table(stream: Box<Stream>, delimiter: u8, largest_record: u64) -> Box<Table> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    Box::new(Table { reader: builder.from_reader(stream.take(0)), largest_record })
}

impl Table {
    pub fn next_record(&mut self) -> Fallible<ffi::Record> {
        guarded(|| {
            self.reader.get_mut().set_limit(self.largest_record + 1);
            let mut bytes = csv::ByteRecord::new();
            self.reader.read_byte_record(&mut bytes)?;
            let too_large = self.reader.get_ref().limit() == 0;
            let text = csv::StringRecord::from_byte_record(bytes).ok().filter(|_| !too_large);
            Ok(ffi::Record {
                end: self.reader.position().byte(),
                fields: text.iter().flatten().map(str::to_owned).collect(),
                too_large,
                not_utf8: text.is_none() && !too_large,
            })
        })
    }
}
