//! The first visible sheet of an xlsx workbook that has cells, as a JSON array on each line.

use crate::stream::too_large;
use crate::Fallible;
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

/// The crate holds every part but the sheets in memory. The largest has the text of all cells.
const LARGEST_HELD_PART: u64 = 64 << 20;
// Excel's own limits.
const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;

pub fn write(mut file: File, largest: u64, out: &mut dyn Write) -> Fallible<Vec<String>> {
    check_sizes(&file, largest)?;
    file.rewind()?;
    let mut workbook = Xlsx::new(BufReader::new(file))?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);

    let mut left_out = Vec::new();
    let mut has_rows = false;
    for sheet in sheets {
        let mut cells = workbook.worksheet_cells_reader(&sheet.name)?;
        let mut row: Vec<String> = Vec::new();
        let (mut line, mut errors) = (0, 0);
        while let Some(cell) = cells.next_cell()? {
            errors += usize::from(!has_rows && matches!(cell.get_value(), DataRef::Error(_)));
            let text = text_of(cell.get_value());
            if text.is_empty() {
                continue;
            }
            if has_rows {
                left_out.push(format!("the sheet '{}', which is not used: only the first is read", sheet.name));
                break;
            }
            let (at_row, at_column) = cell.get_position();
            if at_row < line || at_row >= MOST_ROWS || at_column >= MOST_COLUMNS {
                return Err("a cell lies out of order, or outside the sheet".into());
            }
            while line < at_row {
                write_row(&std::mem::take(&mut row), out)?;
                line += 1;
            }
            row.resize(row.len().max(at_column as usize + 1), String::new());
            row[at_column as usize] = text;
        }
        if !row.is_empty() {
            write_row(&row, out)?;
            has_rows = true;
        }
        if errors > 0 {
            left_out.push(format!("an error such as #N/A in {errors} of its cells, which count as empty"));
        }
    }
    Ok(left_out)
}

fn write_row(row: &[String], out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, row)?;
    out.write_all(b"\n")
}

/// An archive may understate its sizes, so the parts that are held in memory are counted.
fn check_sizes(file: &File, largest: u64) -> Fallible<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    if archive.decompressed_size().is_some_and(|size| size > u128::from(largest)) {
        return Err(too_large(largest).into());
    }
    if archive.index_for_name("xl/workbook.xml").is_none() {
        return Err("it is an archive, and no xlsx workbook. Unpack it, or save it as xlsx or CSV".into());
    }
    let mut room = LARGEST_HELD_PART;
    for index in 0..archive.len() {
        let part = archive.by_index(index)?;
        let name = part.name()?.to_ascii_lowercase();
        if ["sharedstrings.xml", "styles.xml", "workbook.xml", ".rels"].iter().any(|held| name.ends_with(held)) {
            room -= io::copy(&mut part.take(room), &mut io::sink())?;
        }
        if room == 0 {
            let limit = LARGEST_HELD_PART >> 20;
            return Err(format!("its text takes more than a workbook's limit of {limit} MiB. Save it as CSV").into());
        }
    }
    Ok(())
}

fn text_of(value: &DataRef) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        // To the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 is 0.3.
        DataRef::Float(number) => format!("{number:.14e}").parse().unwrap_or(*number).to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(truth) => truth.to_string().to_uppercase(),
        DataRef::DateTime(time) => time_of(time),
        DataRef::Error(_) | DataRef::Empty => String::new(),
    }
}

fn time_of(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        let seconds = (time.as_f64() * 86_400.0).round() as i64;
        return format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let text = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
    text.trim_end_matches(" 00:00:00").to_owned()
}
