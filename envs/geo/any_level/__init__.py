"""`geo_any`: generated levels, or any set of users' levels, behind one observation."""
