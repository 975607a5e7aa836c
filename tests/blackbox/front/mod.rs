//! Every way in to an allocator, tried with clients that are not ours where there are any.

mod aggregated;
mod certificates;
mod fixture;
mod lifecycle;
mod matrix;
mod multicluster;
mod pki;
mod rights;
