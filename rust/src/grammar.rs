use crate::{guarded, Fallible};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::ParserFactory;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

// llguidance recurses along a chain of references, so the stack that it needs grows with the grammar.
const STACK_BASE: usize = 8 << 20;
const STACK_PER_BYTE: usize = 2 << 10;
const FEW_TOKENS: usize = 1024;

pub struct Vocabulary(ParserFactory);

pub struct Matcher {
    inner: llguidance::Matcher,
    allowed: Vec<u32>,
}

/// `bytes` holds every token's, one after another. A control token's start with 0xFF. `end_tokens` is not empty.
pub fn index_vocabulary(bytes: &[u8], lengths: &[u32], end_tokens: &[u32]) -> Fallible<Box<Vocabulary>> {
    guarded(|| {
        let mut rest = bytes;
        let words: Vec<_> = lengths.iter().map(|&length| rest.split_off(..length as usize).unwrap().to_vec()).collect();
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, end_tokens[0]), &words);
        let env: TokEnv = Arc::new(ApproximateTokEnv::new(trie.with_eos_tokens(end_tokens)));
        let mut factory = ParserFactory::new_simple(&env)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Box::new(Vocabulary(factory)))
    })
}

impl Vocabulary {
    pub fn compile(&self, lark: &[u8]) -> Fallible<Box<Matcher>> {
        let compile = || -> Fallible<Box<Matcher>> {
            let parser = self.0.create_parser(TopLevelGrammar::from_lark(std::str::from_utf8(lark)?.to_owned()))?;
            Ok(Box::new(Matcher { inner: llguidance::Matcher::new(Ok(parser)), allowed: Vec::new() }))
        };
        let roomy = thread::Builder::new().stack_size(STACK_BASE + STACK_PER_BYTE * lark.len());
        guarded(|| {
            thread::scope(|scope| roomy.spawn_scoped(scope, compile)?.join().unwrap_or_else(|p| resume_unwind(p)))
        })
    }
}

impl Matcher {
    /// A bit for each token. It is computed once after each `accept`.
    pub fn allowed(&mut self) -> Fallible<&[u32]> {
        if self.allowed.is_empty() {
            self.allowed = guarded(|| self.mask())?;
        }
        Ok(&self.allowed)
    }

    fn mask(&mut self) -> Fallible<Vec<u32>> {
        let mut mask = self.inner.compute_mask_or_eos()?;
        // Text that the grammar forces is taken in its longest token. After a shorter one, such as the `[` of `["`,
        // the model is where no text that it knows has been, and starts the value with nonsense.
        // Asking moves a matcher on, so a copy is asked, and only where few tokens are allowed.
        let forced = if mask.num_set() < FEW_TOKENS { self.inner.clone().compute_ff_bytes() } else { Vec::new() };
        let mut starts = self.inner.tok_env()?.tok_trie().all_prefixes(&forced);
        starts.retain(|&token| mask.is_allowed(token));
        starts.pop();
        starts.into_iter().for_each(|token| mask.disallow_token(token));
        Ok(mask.as_slice().to_vec())
    }

    pub fn accept(&mut self, token: u32) -> Fallible<()> {
        self.allowed.clear();
        guarded(|| Ok(self.inner.consume_token(token)?))
    }

    pub fn copy(&self) -> Box<Matcher> {
        Box::new(Matcher { inner: self.inner.deep_clone(), allowed: self.allowed.clone() })
    }
}
