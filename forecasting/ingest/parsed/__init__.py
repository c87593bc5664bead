"""What was parsed of each file, kept in packs so that no file is read twice."""
