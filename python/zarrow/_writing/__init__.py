"""Creating and changing arrays and groups. Loaded on first use."""
