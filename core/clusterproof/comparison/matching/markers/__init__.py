"""Match clusters of expression data by their marker genes, without densifying the matrices."""
