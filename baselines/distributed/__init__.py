"""Workers and sweeps on Ray. No other package imports Ray, and this one loads only on demand."""
