"""What every package uses: errors, records, files, limits, stored formats and formatting."""
