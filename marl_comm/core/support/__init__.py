"""What every layer uses: errors, settings, limits on memory, imports and files."""
