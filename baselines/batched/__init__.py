"""Many runs as one batch: an iteration is traced once, mapped over the runs, and replayed."""
