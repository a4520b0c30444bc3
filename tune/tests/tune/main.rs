//! Tuning and checking, on folders that stand in for machines. Nothing here changes the machine that runs it.

mod changes;
mod doctor;
mod items;
mod machine;
