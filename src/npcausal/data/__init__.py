"""Turn arrays, frames and column names into a checked sample."""
