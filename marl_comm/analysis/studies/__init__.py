"""Studies across runs. Each gives a `Study`: one table and one figure."""
