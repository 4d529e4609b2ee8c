"""Networks and agents in MAT-files, read without MATLAB."""
