"""One module or folder for each job."""
