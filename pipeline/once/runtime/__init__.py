"""What belongs to the machine: devices, processes, environment variables and the terminal."""
