"""Finding what passes between agents outside the channel: change some, and watch the rest."""
