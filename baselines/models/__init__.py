"""The networks: agents and teams, and the encoders, heads, readers and critics that they hold."""
