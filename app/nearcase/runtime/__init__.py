"""What every feature runs on: the database, the unit of work, jobs, HTTP and the console's frame."""
