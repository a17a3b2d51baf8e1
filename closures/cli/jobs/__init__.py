"""Output directories, sweeps, loggers and Trainers of jobs."""
