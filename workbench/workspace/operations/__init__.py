"""The operations: the caller's side of a job. Each runs tasks in workers, and changes the project once they succeed."""
