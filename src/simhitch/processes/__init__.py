"""Child processes: start, deadline, restart, and no orphans."""
