"""What is built on worlds and teams: scoring, partners, curricula and mixes of tasks."""
