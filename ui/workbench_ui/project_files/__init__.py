"""Opening and saving projects, and keeping the work safe: recovery, conflicting saves, and files that have moved."""
