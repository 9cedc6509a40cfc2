"""Infrastructure that knows no robot: configuration base class, files, pipes, processes and scheduling."""
