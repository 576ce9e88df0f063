"""What a team's messages mean and whether they matter, and the report of it."""
