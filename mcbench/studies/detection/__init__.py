"""`mcbench run`: how well each detector finds a simulated attack and names its nodes."""
