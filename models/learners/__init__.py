"""The families that the search trains, behind one contract."""
