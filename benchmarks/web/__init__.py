"""The HTTP server and the comparison scripts for the `wide` and `deep` benchmarks."""
