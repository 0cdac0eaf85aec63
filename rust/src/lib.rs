//! Hands the tokenizer, template, grammar and CSV crates to C++. It holds no product logic.

mod grammar;
mod python_json;
mod table;
mod template;
mod tokenizer;

use grammar::{index_vocabulary, Matcher, Vocabulary};
use std::panic::{catch_unwind, AssertUnwindSafe};
use table::{open_table, Table};
use template::{compile_template, Template};
use tokenizer::{load_tokenizer, Tokenizer};

#[cxx::bridge(namespace = "giveway::bridge")]
mod ffi {
    struct AddedToken {
        id: u32,
        content: String,
        special: bool,
    }

    struct Record {
        /// How many bytes of the file have been read with it.
        end: u64,
        /// Empty at the end of the file.
        fields: Vec<String>,
        /// It went on past the limit, and has no fields.
        too_large: bool,
    }

    extern "Rust" {
        type Tokenizer;
        fn load_tokenizer(json: &[u8], erased: &str) -> Result<Box<Tokenizer>>;
        fn encode(self: &Tokenizer, text: &[u8], add_special: bool) -> Result<Vec<u32>>;
        fn pieces(self: &Tokenizer) -> Vec<String>;
        fn added_tokens(self: &Tokenizer) -> Vec<AddedToken>;
        fn decoder_json(self: &Tokenizer) -> String;

        type Template;
        fn compile_template(source: &[u8]) -> Result<Box<Template>>;
        fn render(self: &Template, context_json: &[u8]) -> Result<String>;

        type Vocabulary;
        type Matcher;
        fn index_vocabulary(bytes: &[u8], lengths: &[u32], end_tokens: &[u32]) -> Result<Box<Vocabulary>>;
        fn compile(self: &Vocabulary, lark: &[u8]) -> Result<Box<Matcher>>;
        fn allowed(self: &mut Matcher) -> Result<&[u32]>;
        fn accept(self: &mut Matcher, token: u32) -> Result<()>;
        fn copy(self: &Matcher) -> Box<Matcher>;

        type Table;
        fn open_table(path: &[u8], delimiter: u8, largest_record: u64) -> Result<Box<Table>>;
        fn next_record(self: &mut Table) -> Result<Record>;
    }
}

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// cxx aborts the process on a panic, so a crate's panic becomes an error here.
fn guarded<T>(call: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(text.unwrap_or("a library panicked").into())
    })
}
