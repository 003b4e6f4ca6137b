//! The regular expressions of `matches`, within bounds on memory and on work.
//!
//! A short pattern can take megabytes once it is compiled. So plans keep only the text, and the
//! process has one cache of compiled patterns.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Input, meta};
use regex_syntax::hir::{Hir, HirKind};

const LONGEST_PATTERN: usize = 4096;
const LARGEST_COMPILED: usize = 2 << 20;
const CACHE_BYTES: u64 = 96 << 20;
/// Scratch space that has grown past this is not kept for the next search.
const KEPT_SCRATCH_BYTES: usize = 64 << 10;
/// The pattern's positions times the text's length bounds the work of any search. Up to this, a
/// search is simply made.
const UNCHECKED_WORK: usize = 200_000_000;
/// Beyond it, a search may fill its table of states this often. That takes about a second.
const MAX_TABLE_FILLS: usize = 32;

static COMPILED: LazyLock<Cache<Pattern, Arc<Compiled>, ByMemory>> =
    LazyLock::new(|| Cache::with_weighter(100, CACHE_BYTES, ByMemory));
/// Each edit checks all of a workflow's patterns, which need not compile them all again.
static KNOWN_GOOD: LazyLock<Cache<Pattern, ()>> = LazyLock::new(|| Cache::new(4_096));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    text: Arc<str>,
    ignore_case: bool,
}

struct Compiled {
    regex: meta::Regex,
    positions: usize,
    scratch: Mutex<Option<meta::Cache>>,
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Pattern, Arc<Compiled>> for ByMemory {
    fn weight(&self, _: &Pattern, compiled: &Arc<Compiled>) -> u64 {
        (compiled.regex.memory_usage() + KEPT_SCRATCH_BYTES) as u64
    }
}

impl Pattern {
    /// The error is a clause that says what is wrong with it.
    pub fn new(text: &str, ignore_case: bool) -> Result<Self, String> {
        if text.len() > LONGEST_PATTERN {
            return Err(format!("a regular expression has {LONGEST_PATTERN} bytes at most"));
        }
        let pattern = Self { text: text.into(), ignore_case };
        if KNOWN_GOOD.get(&pattern).is_none() {
            pattern.compiled()?;
            KNOWN_GOOD.insert(pattern.clone(), ());
        }
        Ok(pattern)
    }

    /// `None` if the search would take too long.
    pub fn is_match(&self, text: &str) -> Option<bool> {
        let (compiled, input) = (self.compiled().ok()?, Input::new(text).earliest(true));
        if compiled.positions.saturating_mul(text.len()) > UNCHECKED_WORK {
            return self.search_within_limit(&input);
        }
        let kept = compiled.scratch.lock().take();
        let mut scratch = kept.unwrap_or_else(|| compiled.regex.create_cache());
        let found = compiled.regex.search_half_with(&mut scratch, &input);
        if scratch.memory_usage() <= KEPT_SCRATCH_BYTES {
            *compiled.scratch.lock() = Some(scratch);
        }
        Some(found.is_some())
    }

    /// Only the lazy DFA can be told to give up. The usual search would fall back to a slower one.
    fn search_within_limit(&self, input: &Input<'_>) -> Option<bool> {
        let config = DFA::config()
            .unicode_word_boundary(true)
            .skip_cache_capacity_check(true)
            .minimum_cache_clear_count(Some(MAX_TABLE_FILLS));
        let nfa = thompson::Config::new().which_captures(thompson::WhichCaptures::None);
        let mut builder = DFA::builder();
        let dfa =
            builder.configure(config).syntax(self.syntax()).thompson(nfa).build(&self.text).ok()?;
        Some(dfa.try_search_fwd(&mut dfa.create_cache(), input).ok()?.is_some())
    }

    fn syntax(&self) -> syntax::Config {
        syntax::Config::new().case_insensitive(self.ignore_case)
    }

    fn compiled(&self) -> Result<Arc<Compiled>, String> {
        if let Some(compiled) = COMPILED.get(self) {
            return Ok(compiled);
        }
        let hir = syntax::parse_with(&self.text, &self.syntax()).map_err(|error| {
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("`matches` needs a valid regular expression ({})", cause.trim_end_matches('.'))
        })?;
        let config = meta::Config::new().nfa_size_limit(Some(LARGEST_COMPILED));
        let regex = meta::Builder::new().configure(config).build_from_hir(&hir).map_err(|_| {
            "the regular expression is too large; repeat [a-zA-Z0-9_] rather than \\w, or fewer times"
        })?;
        let compiled =
            Arc::new(Compiled { regex, positions: positions(&hir), scratch: None.into() });
        COMPILED.insert(self.clone(), Arc::clone(&compiled));
        Ok(compiled)
    }
}

/// How many places the pattern has that a search can be at, with its repetitions written out.
fn positions(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => positions(&capture.sub),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            positions(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, usize::saturating_add)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn only_a_search_that_would_take_too_long_is_given_up() {
        let pattern = Pattern::new("a[ab]{2000}c", false).unwrap();
        let mut random = StdRng::seed_from_u64(1);
        let hard: String = (0..1 << 20).map(|_| if random.random() { 'a' } else { 'b' }).collect();
        assert_eq!(pattern.is_match(&hard), None);
        let easy = "x".repeat(1 << 20);
        assert_eq!(pattern.is_match(&easy), Some(false));
        assert_eq!(pattern.is_match(&format!("{easy}a{}c", "b".repeat(2000))), Some(true));
    }
}
