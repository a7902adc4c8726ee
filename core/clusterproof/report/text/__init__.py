"""Generated text: the methods paragraph, its references and the input decisions."""
