"""What `check_baseline` tries on a method."""
