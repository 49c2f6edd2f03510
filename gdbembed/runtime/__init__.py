"""What every part needs of the machine: errors, files, memory, compiled code, threads and ranks."""
