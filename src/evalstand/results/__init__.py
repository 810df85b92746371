"""What the Record says: the facts of each Run, the Sample, its figures, comparisons and gates."""
