//! Definitions, edits, references, conditions, the catalog and the validator, with no I/O.
