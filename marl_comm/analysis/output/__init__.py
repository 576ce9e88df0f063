"""How results look, and where they may be written."""
