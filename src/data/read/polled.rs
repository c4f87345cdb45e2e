//! What each stage of reading has for the next.

pub(super) enum Polled<T> {
    Ready(T),
    /// A stream or a followed folder has nothing at the moment.
    Quiet,
    End,
}
