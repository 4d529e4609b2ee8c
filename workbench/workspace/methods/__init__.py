"""The methods of `Workspace`, a module for each part of the work. Each method hands an operation to a job."""
