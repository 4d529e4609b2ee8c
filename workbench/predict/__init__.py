"""What a network or an engine answers for one sample: the samples, the reading of the outputs, and the results."""
