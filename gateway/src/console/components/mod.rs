//! The parts that pages are made of. Maud escapes all that they are given.

pub mod chart;
pub mod diagram;
pub mod forms;
pub mod icon;
pub mod layout;
pub mod trace;
pub mod values;
pub mod widgets;
pub mod workflow_frame;
