//! A growing set of texts to look for. Adding one, and searching, stay quick however many it has.

use std::collections::BTreeSet;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashSet;

/// A shorter credential is hidden only where it is a whole value: it would be found inside
/// ordinary words and ids.
pub(super) const SHORTEST_EMBEDDED: usize = 6;
/// So few are looked for one by one, which spares most runs the building of an automaton.
const MAX_LOOSE: usize = 32;
/// Building an automaton takes several times the memory that it keeps.
const MAX_MERGED: usize = 16_384;
const MEMORY_PER_BYTE: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Forms {
    all: HashSet<Arc<str>>,
    /// An automaton cannot be added to. So two of the same size are merged, and each form is built
    /// in only a few times.
    groups: Vec<Arc<Group>>,
    loose: Vec<Arc<str>>,
    short: Vec<Arc<str>>,
    pub memory: usize,
}

struct Group {
    forms: Vec<Arc<str>>,
    automaton: AhoCorasick,
}

impl Forms {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn contains(&self, text: &str) -> bool {
        self.all.contains(text)
    }

    pub fn insert(&mut self, form: &str) {
        let form = Arc::<str>::from(form);
        if !self.all.insert(Arc::clone(&form)) {
            return;
        }
        self.memory += form.len() * MEMORY_PER_BYTE;
        if form.len() < SHORTEST_EMBEDDED { &mut self.short } else { &mut self.loose }.push(form);
        if self.loose.len() < MAX_LOOSE {
            return;
        }
        let mut forms = std::mem::take(&mut self.loose);
        while forms.len() < MAX_MERGED
            && let Some(last) = self.groups.pop_if(|last| last.forms.len() <= forms.len())
        {
            forms.extend_from_slice(&last.forms);
        }
        let mut builder = AhoCorasick::builder();
        let builder = builder.kind(Some(AhoCorasickKind::ContiguousNFA)).prefilter(false);
        match builder.build(forms.iter().map(|form| form.as_bytes())) {
            Ok(automaton) => self.groups.push(Arc::new(Group { forms, automaton })),
            // They are too long for one automaton.
            Err(_) => self.loose = forms,
        }
    }

    /// Adds the forms that the text is, or has inside it.
    pub fn find<'a>(&'a self, text: &str, found: &mut BTreeSet<&'a str>) {
        if text.len() < SHORTEST_EMBEDDED {
            return found.extend(self.all.get(text).map(|form| &**form));
        }
        found.extend(self.loose.iter().map(|form| &**form).filter(|form| text.contains(form)));
        for group in &self.groups {
            let matches = group.automaton.find_overlapping_iter(text);
            found.extend(matches.map(|found| &*group.forms[found.pattern()]));
        }
    }

    /// Whether JSON without escapes may have one of the forms in a key or a value.
    pub fn may_be_in(&self, json: &str) -> bool {
        self.short.len() > MAX_LOOSE
            || self.short.iter().chain(&self.loose).any(|form| json.contains(&**form))
            || self.groups.iter().any(|group| group.automaton.is_match(json))
    }
}
